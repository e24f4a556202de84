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

const (
	tickEvery      = 50 * time.Millisecond
	heartbeatTicks = 2
	electionTicks  = 10 // Raft waits between this and twice as many
	// silence is the longest election timeout. A node unheard for so long is down.
	silence = 2 * electionTicks * tickEvery
	// leaseTime is how long a follower's answer shows that it votes for nobody
	// else. It falls short of the election timeout by what ticks can be early.
	leaseTime = (electionTicks - 2) * tickEvery
)

// tuning holds the sizes that the simulation shrinks to reach every path.
type tuning struct {
	partBytes   int   // of a commit in one entry
	windowBytes int64 // proposed and not applied, or sent and not acknowledged
	flushBytes  int64 // applied and not yet in the store
	cacheBytes  int64 // of the log in memory
	// The log is kept for a member that is down up to the first weight, and for
	// one that is catching up to the second.
	awayLogBytes, behindLogBytes int64
}

func defaultTuning() tuning {
	return tuning{
		partBytes: 512 << 10, windowBytes: 16 << 20, flushBytes: 16 << 20, cacheBytes: 16 << 20,
		awayLogBytes: 256 << 20, behindLogBytes: 4 << 30,
	}
}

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
	voteChanged bool
	leader      uint64
	ticks       int

	writing, next *round
	writingBytes  int64
	unflushed     int64
	tidyDue       bool
	tidied        time.Duration
	floor         uint64 // no member needs the log up to here

	sweeps          []*persistence.Range
	sweepsAfterTidy []*persistence.Range // of keys that may not be in the store yet

	spareEmpty bool
	incoming   *incoming

	peers       map[uint64]*peer
	leaderHeard time.Duration
	alarm       string

	tenure     *tenure
	change     *change
	handOver   *handOver
	leaving    bool // the node is stopping, and takes no new tenure
	handedOver bool // it led when it began to
}

func openCore(store persistence.Store, self identity, t tuning, logger zerolog.Logger, n network, now func() time.Duration) (*core, error) {
	c := &core{
		self: self, tuning: t, logger: logger, network: n, now: now,
		next: &round{number: 1}, peers: map[uint64]*peer{}, leaderHeard: now(),
	}
	var err error
	if c.log, c.assembler.at, err = load(store); err != nil {
		return nil, err
	}
	if err := readRecord(store, voteRecord, &c.vote); err != nil {
		return nil, err
	}
	c.applied, c.state = c.assembler.at.Index, newState(store, c.assembler.at)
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

// load reads a member's log, and where in it the store stands.
func load(store persistence.Store) (l *raftLog, at position, err error) {
	if l, err = loadLog(store); err != nil {
		return nil, at, err
	}
	if err := readRecord(store, positionRecord, &at); err != nil {
		return nil, at, err
	}
	if at.Index < l.base.Index || at.Index > l.last() {
		return nil, at, fmt.Errorf("%w: the store is at entry %d, outside its Raft log", persistence.ErrDamaged, at.Index)
	}
	return l, at, nil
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
	switch m.GetType() {
	case pb.MsgApp, pb.MsgHeartbeat:
		if m.GetTerm() >= c.vote.Term {
			c.leaderHeard = c.now()
		}
	case pb.MsgVote, pb.MsgPreVote:
		// Raft has this rule too, but forgets it in a restart or a change of term.
		if c.now()-c.leaderHeard < leaseTime && string(m.GetContext()) != transfer && c.vote.Term > 0 {
			return
		}
	case pb.MsgAppResp, pb.MsgHeartbeatResp, pb.MsgVoteResp, pb.MsgPreVoteResp, pb.MsgTimeoutNow:
	default:
		return // a snapshot comes with its data, and nothing else is sent
	}
	_ = c.raft.Step(m) // it refuses only answers from those who are not members
}

func (c *core) tick() {
	c.raft.Tick()
	c.settle()
	if voters := c.roster().confState().Voters; c.leader == raft.None && c.writing == nil && len(voters) == 1 && voters[0] == c.self.ID {
		_ = c.raft.Campaign() // there is nobody to wait for
	}
	if c.now()-c.tidied >= tidyEvery && (c.unflushed > 0 || c.spent() > c.log.base.Index) {
		c.tidyDue = true
	}
	c.revokeIfOverdue()
	if c.ticks++; c.ticks%heartbeatTicks != 0 {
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
	for {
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
		if t := c.tenure; t != nil && t.err == nil && len(rd.ReadStates) > 0 {
			asked := binary.BigEndian.Uint64(rd.ReadStates[len(rd.ReadStates)-1].RequestCtx)
			t.extend(time.Duration(asked) + leaseTime)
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

// apply takes committed entries into the state. It waits for the store to keep
// up, and for a deposed broker to stop reading: to that one, another leader's
// deletes would look like damage.
func (c *core) apply() error {
	for len(c.committed) > 0 && c.unflushed < 2*c.tuning.flushBytes && (c.tenure == nil || c.tenure.err == nil) {
		m := c.committed[0]
		c.committed[0], c.committed = nil, c.committed[1:]
		for _, e := range m.GetEntries() {
			if err := c.applyEntry(e); err != nil {
				return err
			}
		}
		c.respond(m.GetResponses())
	}
	return nil
}

func (c *core) applyEntry(e *pb.Entry) error {
	const entryWeight = 256
	number := c.assembler.at.Number
	w, moved, err := c.assembler.take(e)
	if err != nil {
		return err
	}
	c.applied = e.GetIndex()
	p := c.proposal()
	if p != nil {
		p.inFlight -= int64(len(e.GetData()))
	}
	if !moved {
		return nil
	}
	own := p != nil && c.assembler.at.Number > number
	if own {
		w.writes, w.bytes = append(w.writes, p.local...), w.bytes+p.localBytes
	}
	c.state.advance(c.assembler.at, w.writes)
	c.unflushed += w.bytes + entryWeight
	if own {
		c.tenure.answer(nil)
	}
	if w.change != nil {
		c.raft.ApplyConfChange(w.change)
		c.tidyDue = true
		c.finishChange(nil)
	}
	return nil
}
