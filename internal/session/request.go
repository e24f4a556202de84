package session

import (
	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
)

// Request is a session for a client that makes a call or a few, and waits for each. It
// is not listed among the connections, and is refused where a Session would block. One
// goroutine uses it.
type Request struct {
	Topology
	Tools

	broker  *Broker
	access  *vhost.Access
	unacked []queue.Receipt
	taken   vhost.Taken
}

// BlockedError refuses a publish during an alarm.
type BlockedError struct{ Alarm string }

func (e *BlockedError) Error() string { return "publishers are blocked: " + e.Alarm }

// NewRequest enters a vhost as a user that Login has returned.
func (b *Broker) NewRequest(user *auth.User, vhost string) (*Request, error) {
	access, err := b.config.Registry.Connect(user, vhost, nil)
	if err != nil {
		return nil, err
	}
	return &Request{Topology: access, Tools: access, broker: b, access: access}, nil
}

// Admit comes before a message is read, so that none is during an alarm.
func (r *Request) Admit() error {
	if alarm := r.broker.Alarm(); alarm != "" {
		return &BlockedError{alarm}
	}
	return nil
}

// Publish publishes one mandatory message, and returns once it is as safe as a confirm
// would say. With no room for it, it fails with a BlockedError or ErrNoRoom.
func (r *Request) Publish(o Offer, body []byte) (p Publication, err error) {
	o.BodySize, o.Room = uint64(len(body)), len(body)
	m, room, err := r.access.Accept(&o)
	if err != nil {
		return p, err
	}
	copy(room, body)
	run := []Publication{{Message: m, Mandatory: true, Destination: o.Destination}}
	stored := r.access.Publish(run)
	if run[0].Blocked {
		if err := r.Admit(); err != nil {
			return p, err
		}
		return p, ErrNoRoom
	}
	if stored {
		err = r.broker.config.Registry.Env.Committer.Flush()
	}
	return run[0], err
}

// Duplicates returns how many times a queue has dropped what Publish gave it as a duplicate.
func (r *Request) Duplicates() int { return r.access.Op().Duplicates }

// Get takes one message, which waits for Settle, and returns how many are left. The
// delivery has no message if the queue is empty.
func (r *Request) Get(name string) (d Delivery, left int, err error) {
	d, left, err = r.access.Get(name, false)
	if !d.Message.IsZero() {
		r.unacked = append(r.unacked, d.Receipt)
		r.taken.From(d.Consumer.Source()).CountDelivery(d.Consumer, d.Redelivered)
		if r.access.Traced() {
			r.access.TraceDelivery(&d, 0)
		}
	}
	return d, left, err
}

// Settle gives one outcome to all that Get has taken since the last Settle.
func (r *Request) Settle(outcome Outcome) {
	for i := 0; outcome == Ack && i < len(r.unacked); i++ {
		r.taken.From(r.unacked[i].Consumer.Source()).Acked++
	}
	r.access.Op().SettleInSteps(r.unacked, outcome)
	r.unacked = nil
}

// Close requeues what is not settled.
func (r *Request) Close() {
	r.Settle(Requeue)
	if r.taken != (vhost.Taken{}) {
		r.access.CountTaken(&r.taken)
	}
	r.access.Close()
}
