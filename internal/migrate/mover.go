package migrate

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/settmq/settmq/internal/apiclient"
)

// queue is what an API says of a queue. RabbitMQ's counts are seconds old.
type queue struct {
	VHost, Name, Type string
	Exclusive         bool
	AutoDelete        bool `json:"auto_delete"`
	Messages          int
	Ready             int   `json:"messages_ready"`
	ReadyBytes        int64 `json:"message_bytes_ready"`
	Arguments         apiclient.Object
	Policy            any `json:"effective_policy_definition"` // an empty array if there is none
}

// mover moves the messages of one queue after another.
type mover struct {
	Config
	from, to *endpoint
	queues   []queue
	granted  map[string]bool // the vhosts that the target's user may use
}

// newMover finds out all that it can before anything is changed.
func newMover(ctx context.Context, c Config) (m *mover, err error) {
	m = &mover{Config: c, granted: make(map[string]bool)}
	if m.from, err = findEndpoint(ctx, c.From, c.FromAMQP); err != nil {
		return nil, err
	}
	if m.to, err = findEndpoint(ctx, c.To, c.ToAMQP); err != nil {
		return nil, err
	}
	m.to.url.User = c.To.Login()
	if err := c.From.Get(ctx, apiclient.Within("queues", c.VHost), &m.queues); err != nil {
		return nil, fmt.Errorf("listing the queues: %w", err)
	}
	m.queues = slices.DeleteFunc(m.queues, func(q queue) bool { return c.Queues != nil && !c.Queues.MatchString(q.Name) })
	return m, nil
}

func (m *mover) moveAll(ctx context.Context) []QueueReport {
	defer m.from.close()
	defer m.to.close()
	reports := []QueueReport{}
	for i, q := range m.queues {
		if ctx.Err() != nil {
			break
		}
		m.Progress(fmt.Sprintf("queue %d of %d: %s", i+1, len(m.queues), q.Name))
		r := QueueReport{VHost: q.VHost, Name: q.Name, Left: q.Ready}
		if q.Exclusive {
			r.Note = "exclusive: only its own connection can read it"
		} else if err := m.move(ctx, q, &r); err != nil {
			r.Problem, r.Note = err.Error(), ""
		}
		if r.Moved > 0 || r.Left > 0 || r.Problem != "" {
			reports = append(reports, r)
		}
	}
	return reports
}

func (m *mover) move(ctx context.Context, q queue, r *QueueReport) error {
	from, err := openSource(m.from, q)
	if err != nil {
		return err
	}
	defer from.close()
	// RabbitMQ counts a stream's messages late.
	if r.Left = from.count; from.count == 0 && q.Type != "stream" {
		return nil
	}
	to, err := m.openTarget(ctx, q)
	if err != nil {
		return err
	}
	defer to.close(m.to)

	t := transfer{from: from, to: to}
	err = t.run(ctx, func(state string) {
		m.Progress(fmt.Sprintf("%s: %d of %d messages%s", q.Name, t.moved, from.count, state))
	})
	r.Moved, r.Left = t.moved, max(0, from.count-t.moved)
	switch {
	case err != nil:
		return err
	case q.Type == "stream" && r.Left > 0:
		return errors.New("the stream was not copied to its end; delete it here and try again")
	case q.Type == "stream":
		r.Note = "a stream is copied, and stays at the source"
		return nil
	}
	// The answer also shows that the acknowledgements have arrived.
	after, err := from.inspect()
	if err != nil {
		return err
	}
	if r.Left = after.Messages; from.shared {
		r.Note = "it has consumers at the source, which keep what they hold"
	} else if r.Left > 0 && ctx.Err() == nil {
		r.Note = "more arrived meanwhile"
	}
	return nil
}

func (m *mover) openTarget(ctx context.Context, q queue) (*target, error) {
	if !m.granted[q.VHost] {
		path := apiclient.Path("permissions", q.VHost, m.To.Login().Username())
		if err := m.To.Do(ctx, http.MethodPut, path, apiclient.Object{"configure": ".*", "write": ".*", "read": ".*"}, nil); err != nil {
			return nil, err
		}
		m.granted[q.VHost] = true
	}
	var here queue
	if err := m.To.Get(ctx, apiclient.Path("queues", q.VHost, q.Name), &here); err != nil {
		return nil, fmt.Errorf("at the target: %w", err)
	}
	if q.Type == "stream" && here.Messages > 0 {
		return nil, errors.New("the stream has messages here already, which a copy might repeat")
	}
	return openTarget(m.to, here)
}
