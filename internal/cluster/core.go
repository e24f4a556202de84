package cluster

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/rs/zerolog"
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/settmq/settmq/persistence"
)

// network carries a core's messages. No call may block or enter the core, and
// any message may be lost.
type network interface {
	send(*pb.Message)
	sendNote(to uint64, n note)
	// sendSnapshot streams the state, and then calls snapshotSent.
	sendSnapshot(*pb.Message)
}

// core is one member's logic. It has no goroutine, lock, socket or timer: its
// owner makes one call at a time, follows each with advance, and writes the
// rounds. Its only I/O is to read entries that have left the cache.
type core struct {
	self    identity
	tuning  tuning
	logger  zerolog.Logger
	network network
	now     func() time.Duration

	raft      *raft.RawNode
	log       *raftLog
	state     *state
	assembler assembler
	applied   uint64        // ahead of the assembler's position within a commit
	committed []*pb.Message // Raft's requests to apply, while they must wait

	vote        vote
	voteChanged bool // since a round last took it
	leader      uint64
	ticks       int
	ticked      time.Duration
	timing      timing

	// Rounds, in round.go. To tidy is to bring the store up to date and to cut
	// the log.
	writing, next *round
	writingBytes  int64 // a copy, since the round belongs to its writer
	unflushed     int64 // bytes applied since the last tidy
	tidyDue       bool
	tidied        time.Duration
	unnoted       int64  // bytes applied since they last caused notes
	floor         uint64 // no member needs the log up to here

	sweeps          []*persistence.Range // still to be deleted, some keys in each round
	sweepsAfterTidy []*persistence.Range // of keys that may not be in the store yet

	// Receiving a snapshot, in snapshot.go.
	spareEmpty bool
	incoming   *incoming

	// Damage, in repair.go.
	repairs map[string]*repair // by key
	failure error

	// The disk, in room.go.
	measure        func() diskRoom // nil if there is no limit
	logged, stored uint64          // the last entries that rounds have put in the log and in the store

	// What the members tell each other, in note.go.
	peers       map[uint64]*peer
	leaderHeard time.Duration
	alarm       string

	// Leading, in leader.go, membership.go and handover.go.
	leadership *leadership
	change     *change
	handOver   *handOver
	anewUntil  time.Duration // see mayBeginAnew
	leaving    bool          // the node is stopping, and takes no new leadership
	handedOver bool          // it led when it began to stop
}

func openCore(store persistence.Store, self identity, t tuning, logger zerolog.Logger, n network, now func() time.Duration) (*core, error) {
	c := &core{
		self: self, tuning: t, logger: logger, network: n, now: now,
		next: &round{number: 1}, peers: map[uint64]*peer{}, repairs: map[string]*repair{},
		leaderHeard: now(), ticked: now(), timing: timing(t.electionTimeout),
	}
	var err error
	if c.log, c.assembler.at, err = load(store); err != nil {
		return nil, err
	}
	if err := readRecord(store, voteRecord, &c.vote); err != nil {
		return nil, err
	}
	c.applied, c.state = c.assembler.at.Index, newState(store, c.assembler.at)
	c.logged, c.stored = c.log.last(), c.applied
	if c.vote.Commit < c.applied || c.vote.Commit > c.log.last() {
		return nil, fmt.Errorf("%w: Raft's commit index %d is outside its log", persistence.ErrDamaged, c.vote.Commit)
	}
	c.raft, err = raft.NewRawNode(&raft.Config{
		ID: self.ID, ElectionTick: electionTicks, HeartbeatTick: heartbeatTicks,
		Storage: storage{c.log, c}, Applied: c.applied, Logger: raftLogger{logger},
		MaxSizePerMsg: uint64(2 * t.partBytes), MaxCommittedSizePerReady: uint64(t.windowBytes),
		MaxInflightMsgs: 1024, MaxInflightBytes: uint64(t.windowBytes),
		AsyncStorageWrites: true, CheckQuorum: true, PreVote: true, DisableProposalForwarding: true, StepDownOnRemoval: true,
	})
	if err != nil {
		return nil, err
	}
	c.sweeps = append(c.sweeps, c.spills())
	c.sweepSpare()
	return c, nil
}

// storage completes raft.Storage.
type storage struct {
	*raftLog
	core *core
}

func (s storage) InitialState() (*pb.HardState, *pb.ConfState, error) {
	v := s.core.vote
	return &pb.HardState{Term: &v.Term, Vote: &v.Vote, Commit: &v.Commit}, s.core.roster().confState(), nil
}

func (s storage) Snapshot() (*pb.Snapshot, error) { return s.core.assembler.at.snapshot(), nil }

func (c *core) roster() roster { return c.assembler.at.Roster }
func (c *core) leads() bool    { return c.leader == c.self.ID }

// receive takes a message from another member.
func (c *core) receive(m *pb.Message) {
	const transfer = "CampaignTransfer" // how Raft marks a vote that the leader asked for
	if err := c.checkAcknowledged(m); err != nil {
		c.failure = err
		return
	}
	switch m.GetType() {
	case pb.MsgApp, pb.MsgHeartbeat:
		if m.GetTerm() >= c.vote.Term {
			c.leaderHeard = c.now()
		}
	case pb.MsgVote, pb.MsgPreVote:
		// Raft has this rule too, but forgets it in a restart or a change of term.
		if c.now()-c.leaderHeard < c.timing.lease() && string(m.GetContext()) != transfer && c.vote.Term > 0 {
			return
		}
	case pb.MsgAppResp, pb.MsgHeartbeatResp, pb.MsgVoteResp, pb.MsgPreVoteResp, pb.MsgTimeoutNow:
	default:
		return // a snapshot comes with its data, and nothing else is sent
	}
	_ = c.raft.Step(m) // it refuses only answers from those who are not members
}

func (c *core) tick() {
	c.discountStall()
	c.raft.Tick()
	c.settle()
	if voters := c.roster().confState().Voters; c.leader == raft.None && c.writing == nil && len(voters) == 1 && voters[0] == c.self.ID {
		_ = c.raft.Campaign() // there is nobody to wait for
	}
	if c.now()-c.tidied >= tidyEvery && (c.unflushed > 0 || c.spent() > c.log.base.Index) {
		c.tidyDue = true
	}
	c.revokeIfOverdue()
	c.shareRoom()
	c.ticks++
	if c.ticks%heartbeatTicks != 0 {
		return
	}
	if c.leads() {
		c.renewLease()
		c.resignIfStalled()
		c.tendRoster()
	}
	c.sendNotes()
}

// advance does all that the calls so far have made possible. After an error the
// core must not be used.
func (c *core) advance() error {
	for c.failure == nil {
		c.settle()
		if err := c.apply(); err != nil {
			return err
		}
		c.propose()
		c.continueHandOver()
		// Answers that promise nothing new need no sync of their own.
		if c.writing == nil && len(c.next.commit.Writes) == 0 && len(c.next.responses) > 0 {
			responses := c.next.responses
			c.next.responses = nil
			c.respond(responses)
		}
		if !c.raft.HasReady() {
			return nil
		}
	}
	return c.failure
}

// settle takes all of Raft's output.
func (c *core) settle() {
	for c.raft.HasReady() {
		rd := c.raft.Ready()
		newTerm := !raft.IsEmptyHardState(rd.HardState) && rd.GetTerm() != c.vote.Term
		for _, m := range rd.Messages {
			switch m.GetType() {
			case pb.MsgStorageAppend:
				c.persist(m)
			case pb.MsgStorageApply:
				c.committed = append(c.committed, m)
			case pb.MsgSnap:
				c.network.sendSnapshot(m)
			default:
				c.network.send(m)
			}
		}
		if rd.SoftState != nil {
			c.follow(rd.Lead)
		} else if newTerm {
			c.follow(c.leader)
		}
		if t := c.leadership; t != nil && t.err == nil && len(rd.ReadStates) > 0 {
			asked := binary.BigEndian.Uint64(rd.ReadStates[len(rd.ReadStates)-1].RequestCtx)
			if last := time.Duration(t.lease.Load()); last > 0 && c.now()-last > time.Duration(c.timing) {
				t.lapsed = c.now()
			}
			t.extend(time.Duration(asked) + c.timing.lease())
		}
	}
}

// follow notes a new leader or term, which ends all that belonged to the old.
func (c *core) follow(leader uint64) {
	if leader != c.leader && leader != raft.None {
		c.logger.Info().Str("leader", c.nameOf(leader)).Uint64("term", c.vote.Term).Msg("the cluster has a leader")
	} else if leader != c.leader {
		c.logger.Warn().Uint64("term", c.vote.Term).Msg("the cluster has no leader")
	}
	c.leader, c.handOver = leader, nil
	c.revoke(ErrDeposed)
	c.finishChange(ErrDeposed)
}

// persist queues what Raft wants synced.
func (c *core) persist(m *pb.Message) {
	r := c.next
	if m.GetSnapshot() != nil {
		c.install(r)
	}
	if len(m.GetEntries()) > 0 {
		c.log.append(r, m.GetEntries())
	}
	if m.Term != nil {
		// A new commit index alone rides along with the next round.
		old := c.vote
		c.vote, c.voteChanged = vote{m.GetTerm(), m.GetVote(), m.GetCommit()}, true
		if c.vote.Term != old.Term || c.vote.Vote != old.Vote {
			r.add(record(voteRecord, c.vote))
		}
	}
	r.responses = append(r.responses, m.GetResponses()...)
}

func (c *core) respond(responses []*pb.Message) {
	for _, m := range responses {
		if m.GetTo() == c.self.ID {
			_ = c.raft.Step(m) // refused only once this node is no member
		} else {
			c.network.send(m)
		}
	}
}
