package shovel

import (
	"errors"
	"sync/atomic"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/session"
)

// end is an open vhost, on this broker or on another. The link's goroutine calls it, and any
// other may call its topology.
type end interface {
	topology
	// site and uri say where it is.
	site() message.Site
	uri() string

	// subscribe may be called only while the end is idle.
	subscribe(subscription) error
	// cancel ends the subscription soon. Its last letters still come from take.
	cancel()
	// idle reports that there is no subscription, and nothing left to take.
	idle() bool
	// take returns the letters that have arrived, up to a number, and does not wait.
	take(most int) []letter
	// ack acknowledges letters. With whole set they are all that has been taken up to the last.
	ack(letters []letter, whole bool) error
	// send publishes the letters that are not sent, waits until they are safe, and marks those that are.
	// If err is nil afterwards, an error is a refusal, and they can be sent again.
	send(letters []letter) error

	// stirred is signalled when take or err may have something new.
	stirred() <-chan struct{}
	// err returns why the end is of no more use, or nil.
	err() error
	fail(reason error)
	// close returns what is not acknowledged to its queue.
	close()
}

// topology gives a broker's refusals as a *reply.Error, and stays usable after them.
type topology interface {
	checkQueue(name string) (session.QueueStatus, error)
	declareQueue(session.QueueDeclaration) (session.QueueStatus, error)
	deleteQueue(name string) error
	checkExchange(name string) error
	declareExchange(session.ExchangeDefinition) error
	deleteExchange(name string) error
	bind(session.BindingDefinition) error
	unbind(session.BindingDefinition) error
}

type subscription struct {
	queue, tag string
	prefetch   int
	arguments  field.Table
}

func withPriority(priority int64) field.Table {
	return field.Table{{Name: "x-priority", Value: field.Int(priority)}}
}

var (
	errCancelled = errors.New("the queue was deleted, or has become unavailable")
	errNoQueue   = errors.New("the queue does not exist")
)

func refusedWith(code reply.Code, err error) bool { return err != nil && reply.From(err).Code == code }

// ensureQueue leaves a queue that exists as it is, whatever its arguments.
func ensureQueue(t topology, d session.QueueDeclaration) (session.QueueStatus, error) {
	status, err := t.checkQueue(d.Name)
	if refusedWith(reply.NotFound, err) {
		status, err = t.declareQueue(d)
		status.Created = err == nil
	}
	return status, err
}

func ensureExchange(t topology, d session.ExchangeDefinition) error {
	err := t.checkExchange(d.Name)
	if refusedWith(reply.NotFound, err) {
		return t.declareExchange(d)
	}
	return err
}

// health is the part of an end that any goroutine may tell of news or of its failure.
type health struct {
	stir    chan struct{}
	failed  chan struct{}
	failure atomic.Pointer[error]
}

func newHealth() *health { return &health{stir: make(chan struct{}, 1), failed: make(chan struct{})} }

func (h *health) stirred() <-chan struct{} { return h.stir }

// fail keeps the first reason.
func (h *health) fail(reason error) {
	if h.failure.CompareAndSwap(nil, &reason) {
		close(h.failed)
		signal(h.stir)
	}
}

func (h *health) err() error {
	if reason := h.failure.Load(); reason != nil {
		return *reason
	}
	return nil
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
