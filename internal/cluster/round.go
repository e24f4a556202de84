package cluster

import (
	"bytes"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/persistence"
)

const (
	// roundDeletes bounds the keys that a round sweeps, and the entries it truncates.
	roundDeletes = 2048
	// tidyEvery is how long applied writes and spent entries wait when few come.
	tidyEvery = time.Second
)

// round is one write of the store, and so one sync: new entries, the hard
// state, and whatever else is due. Rounds are written in order, one at a time.
type round struct {
	number uint64
	commit persistence.Commit
	bytes  int64
	begun  time.Duration
	// The last entries in the log and in the store once it is written; stored is 0 if that stays.
	logged, stored uint64

	sweep *persistence.Range // loses some keys, and From moves past them
	swept bool               // none was left

	// What waits for the sync.
	responses []*pb.Message
	flushes   bool // it brings the store up to date
	waiters   []func()
}

func (r *round) add(w persistence.Write) {
	r.commit.Writes = append(r.commit.Writes, w)
	r.bytes += int64(len(w.Value))
}

func (r *round) put(space persistence.Space, key, value []byte) {
	r.add(persistence.Write{Space: space, Key: key, Value: value})
}

// write is the round's I/O. It runs outside the core.
func (r *round) write(store persistence.Store) error {
	if r.sweep != nil {
		room := roundDeletes
		r.swept = true
		err := store.Scan(*r.sweep, func(key, _ []byte) bool {
			key = bytes.Clone(key)
			room--
			if room < 0 {
				r.sweep.From, r.swept = key, false
				return false
			}
			r.put(r.sweep.Space, key, nil)
			return true
		})
		if err != nil {
			return err
		}
	}
	if len(r.commit.Writes) == 0 {
		return nil
	}
	r.commit.Number = store.Last() + 1
	return store.Apply(&r.commit)
}

// roundDue reports whether takeRound would return one.
func (c *core) roundDue() bool {
	return c.writing == nil && (len(c.next.commit.Writes) > 0 || len(c.sweeps) > 0 || c.tidyDue || c.unflushed >= c.tuning.flushBytes)
}

// takeRound returns the round to write now, or nil. finishRound follows it.
func (c *core) takeRound() *round {
	if !c.roundDue() {
		return nil
	}
	r := c.next
	c.writing, c.next, r.begun = r, &round{number: r.number + 1}, c.now()
	if c.tidyDue || c.unflushed >= c.tuning.flushBytes {
		c.tidy(r)
	} else if through := min(c.spent(), c.stored, c.log.base.Index+roundDeletes); c.log.weight(0, through) >= c.tuning.flushBytes/4 {
		c.log.truncate(r, through)
	}
	if c.voteChanged {
		c.voteChanged = false
		r.add(record(voteRecord, c.vote))
	}
	// A sweep reads the store as it was before the round, so it must not share
	// one with anything else that touches the spare space.
	if len(c.sweeps) > 0 && len(r.waiters) == 0 && !r.commit.Swap {
		r.sweep = c.sweeps[0]
	}
	c.sweeps, c.sweepsAfterTidy = append(c.sweeps, c.sweepsAfterTidy...), nil
	c.writingBytes, r.logged = r.bytes, c.log.last()
	return r
}

// tidy has r bring the store up to date, and drop the entries that nobody needs.
func (c *core) tidy(r *round) {
	if c.unflushed > 0 {
		c.state.beginFlush(r)
	}
	c.unflushed, c.tidied = 0, c.now()
	if through := min(c.spent(), c.log.base.Index+roundDeletes); through > c.log.base.Index {
		c.log.truncate(r, through)
	}
	c.tidyDue = c.spent() > c.log.base.Index
}

// spent returns the last entry that neither this node nor another needs.
func (c *core) spent() uint64 { return min(c.floor, c.assembler.at.Index) }

// finishRound releases what waited for the round being written.
func (c *core) finishRound() {
	r := c.writing
	c.writing, c.logged, c.stored = nil, r.logged, max(c.stored, r.stored)
	c.state.finish(r)
	c.log.evict(c.tuning.cacheBytes, r.number)
	if r.swept {
		c.sweeps = c.sweeps[1:]
		if r.sweep.Space == persistence.Spare {
			c.spareEmpty = true
		}
	}
	c.respond(r.responses)
	for _, wake := range r.waiters {
		wake()
	}
}

// spills returns where the brokers that have run here left transient messages.
// The next one's lie beyond, since it names them after its first commit.
func (c *core) spills() *persistence.Range {
	return &persistence.Range{
		Space: persistence.Local, From: commit.KindSpill.Key(), To: commit.KindSpill.Key(c.assembler.at.Number + 1), KeysOnly: true,
	}
}

// sweepSpare deletes an old generation, or a snapshot that was not installed.
func (c *core) sweepSpare() {
	c.sweeps = append(c.sweeps, &persistence.Range{Space: persistence.Spare, KeysOnly: true})
}
