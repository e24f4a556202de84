package session

import (
	"sync/atomic"

	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
)

// counts is what a channel has done, for operators.
type counts struct {
	// The reader writes these with no lock, once for a whole run.
	published             vhost.Meter
	txMessages, txSettles atomic.Int64

	taken  queue.Counters // guarded by the session's mutex
	serial int64
}

func (n *counts) noteTx(tx *transaction) {
	n.txMessages.Store(int64(len(tx.publications)))
	n.txSettles.Store(int64(len(tx.settled)))
}

// count gives each channel its part of a run that has been routed.
func (run *publishRun) count() {
	for from, to := 0, 0; from < len(run.channels); from = to {
		for to < len(run.channels) && run.channels[to] == run.channels[from] {
			to++
		}
		run.channels[from].counts.published.Add(vhost.TrafficOfRun(run.publications[from:to]))
	}
}

// countAcks needs the mutex.
func (ch *Channel) countAcks(taken []delivered) {
	ch.counts.taken.Acked += uint64(len(taken))
	for from, to := 0, 0; from < len(taken); from = to {
		consumer := taken[from].receipt.Consumer
		for to < len(taken) && taken[to].receipt.Consumer == consumer {
			to++
		}
		ch.session.takenFrom.From(consumer.Source()).Acked += uint64(to - from)
	}
}

// closedChannels is what a session keeps of the channels that it has had.
type closedChannels struct{ count, confirmed int64 }

func (n *closedChannels) add(ch *Channel) {
	n.count++
	n.confirmed += ch.confirms.answered()
}

func (cs *confirms) answered() int64 { return int64(cs.published) - int64(cs.unconfirmed()) }
