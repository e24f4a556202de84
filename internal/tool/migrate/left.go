package migrate

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

const (
	// statisticsAge is how old RabbitMQ's count of a quorum queue may be: a tick
	// of five seconds, and some to spare.
	statisticsAge      = 6 * time.Second
	statisticsPatience = 3 * statisticsAge
	lookEvery          = 250 * time.Millisecond
)

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// countLeft asks the source what it still has, and makes any of that a problem.
// AMQP tells only of ready messages, and the API is late for some types of queue,
// so both must say that there are none.
func (m *mover) countLeft(ctx context.Context) error {
	counted := map[*job]bool{}
	for start := time.Now(); ; pause(ctx, lookEvery) {
		waited := time.Since(start)
		queues, err := m.listQueues(ctx)
		if err != nil {
			return err
		}
		unsure := 0
		for _, q := range queues {
			if j := m.job(q.VHost, q.Name); !counted[j] {
				counted[j] = m.count(q, j, waited)
				if !counted[j] {
					unsure++
				}
			}
		}
		if unsure == 0 {
			return m.countDelayed(ctx)
		}
		m.Progress(fmt.Sprintf("waiting for the source to count the messages of %d queues", unsure))
	}
}

// count reports whether it is sure of what is left in a queue.
func (m *mover) count(q queue, j *job, waited time.Duration) (sure bool) {
	total := 0
	if q.Messages != nil && q.Type != stream {
		total = *q.Messages
	}
	ready, consumers := q.Ready, 0
	var err error
	if q.Type == quorum || q.Type == stream {
		ready, consumers, err = m.inspect(q, j)
	}

	problem := ""
	switch {
	case errors.Is(err, errGone) && waited < statisticsAge: // or down, if it stays listed
		return false
	case err != nil:
		problem = fmt.Sprintf("cannot tell what is left: %v", err)
	case q.Messages == nil && q.Type != stream:
		problem = "the source does not tell how many messages it has; the queue may be down"
	case q.Exclusive && total > 0:
		problem = "exclusive: only its own connection can read it"
	case ready > 0:
		problem = "messages are still arriving; stop the publishers"
		if q.Type == quorum || q.Type == stream {
			total = ready
		}
	// A quorum queue counts as a consumer whoever holds one of its messages.
	case q.Type == quorum && (total > 0 && waited < statisticsPatience || consumers > 0 && waited < statisticsAge):
		return false
	case total > 0:
		problem = "they are unacknowledged at the source; stop the consumers"
	}
	j.Left = total
	if j.Problem == "" {
		j.Problem = problem
	}
	return true
}

func (m *mover) inspect(q queue, j *job) (ready, consumers int, err error) {
	s, err := openSource(m.from, q, j.nextOffset)
	if err != nil {
		return 0, 0, err
	}
	defer s.close()
	return s.count, s.consumers, nil
}

// countDelayed reports the messages that wait in the delayed-message plugin.
func (m *mover) countDelayed(ctx context.Context) error {
	if m.Queues != nil {
		return nil
	}
	var exchanges []struct {
		VHost, Name string
		Delayed     int `json:"messages_delayed"`
	}
	if err := m.From.Get(ctx, apiclient.Within("exchanges", m.VHost), &exchanges); err != nil {
		return fmt.Errorf("listing the source's exchanges: %w", err)
	}
	for _, x := range exchanges {
		if x.Delayed > 0 {
			j := m.job(x.VHost, "exchange "+x.Name)
			j.Left, j.Problem = x.Delayed, "delayed messages can be moved only once they are due"
		}
	}
	return nil
}
