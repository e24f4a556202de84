package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

// maxRounds bounds how often the queues are gone through. One that was emptied
// may get dead letters from a later one, but a publisher would keep it up for ever.
const maxRounds = 3

// mover moves the messages of one queue after another.
type mover struct {
	Config
	from, to *endpoint
	jobs     map[[2]string]*job // by vhost and name
	granted  map[string]bool    // the vhosts that the target's user may use
	stamping *stamping          // nil until a message needs it
}

// job is one queue's move, over all rounds.
type job struct {
	QueueReport
	restarted  int   // messages whose TTL starts again
	nextOffset int64 // of a stream at the source
}

// newMover finds out all that it can before anything is changed.
func newMover(ctx context.Context, c Config) (m *mover, err error) {
	m = &mover{Config: c, jobs: map[[2]string]*job{}, granted: map[string]bool{}}
	if m.from, err = findEndpoint(ctx, c.From, c.FromAMQP); err != nil {
		return nil, fmt.Errorf("--from-amqp: %w", err)
	}
	if m.to, err = findEndpoint(ctx, c.To, c.ToAMQP); err != nil {
		return nil, fmt.Errorf("--to-amqp: %w", err)
	}
	m.to.url.User = c.To.Login()
	queues, err := m.listQueues(ctx)
	if err != nil {
		return nil, err
	}
	if len(queues) == 0 && c.Queues != nil {
		return nil, fmt.Errorf("no queue at the source matches %q", c.Queues)
	}
	defer m.close()
	return m, m.verifyEnds(ctx, queues)
}

func (m *mover) close() {
	m.from.close()
	m.to.close()
}

func (m *mover) job(vhost, name string) *job {
	key := [2]string{vhost, name}
	if m.jobs[key] == nil {
		m.jobs[key] = &job{QueueReport: QueueReport{VHost: vhost, Name: name}}
	}
	return m.jobs[key]
}

// moveAll moves what it can, and then finds out what is left.
func (m *mover) moveAll(ctx context.Context) error {
	defer m.close()
	if err := m.renewQueues(ctx); err != nil {
		return fmt.Errorf("at the target: %w", err)
	}
	for range maxRounds {
		moved, err := m.round(ctx)
		if err != nil {
			return err
		}
		if moved == 0 {
			break
		}
	}
	return m.countLeft(ctx)
}

// renewQueues uses the target's queues that expire. An earlier run may have made them long ago,
// while the applications have used the source's until now.
func (m *mover) renewQueues(ctx context.Context) error {
	var queues []queue
	if err := m.To.Get(ctx, apiclient.Within("queues", m.VHost), &queues); err != nil {
		return err
	}
	for _, q := range queues {
		if q.Exclusive || q.limit("expires") == unlimited || (m.Queues != nil && !m.Queues.Match(q.Name)) {
			continue
		}
		if err := m.grant(ctx, q.VHost); err != nil {
			return err
		}
		ch, err := m.to.channel(q.VHost)
		if err != nil {
			return err
		}
		_, err = ch.QueueDeclarePassive(q.Name, false, false, false, false, nil)
		_ = ch.Close() // a refusal has closed it already
		if err != nil && !errors.Is(orGone(err), errGone) {
			return err
		}
	}
	return nil
}

func (m *mover) round(ctx context.Context) (moved int, err error) {
	queues, err := m.listQueues(ctx)
	for i, q := range queues {
		j := m.job(q.VHost, q.Name)
		if ctx.Err() != nil || j.Problem != "" || q.Exclusive || q.knownEmpty() {
			continue
		}
		m.Progress(fmt.Sprintf("queue %d of %d: %s", i+1, len(queues), q.Name))
		before := j.Moved
		j.Left = q.Ready
		if err := m.move(ctx, q, j); err != nil && !errors.Is(err, errGone) {
			j.Problem = err.Error()
		}
		moved += j.Moved - before
	}
	return moved, cmp.Or(err, ctx.Err())
}

func (m *mover) move(ctx context.Context, q queue, j *job) error {
	from, err := openSource(m.from, q, j.nextOffset)
	if err != nil {
		return err
	}
	defer from.close()
	j.Left = from.count
	if from.count == 0 {
		return nil
	}
	var detail queue
	_ = m.From.Get(ctx, apiclient.Path("queues", q.VHost, q.Name), &detail) // it only sizes the window
	from.fitWindow(detail)
	to, err := m.openTarget(ctx, q)
	if err != nil {
		return err
	}
	defer to.close()

	t := transfer{from: from, to: to, origins: origins{
		queueTTL: to.queue.limit("message-ttl"), deadLetterExchanges: map[string][]any{},
		ages:   ages{m.TrustTimestamps, func() stamping { return m.sourceStamping(ctx, q.VHost) }},
		lookUp: func(name string) (queue, error) { return m.targetQueue(context.WithoutCancel(ctx), q.VHost, name) },
	}}
	if q.Type == stream && j.nextOffset == 0 {
		t.earlier = &earlierCopy{target: to, left: to.queue.Ready}
	}
	err = t.run(ctx, func(state string) {
		m.Progress(fmt.Sprintf("%s: %d of %d messages%s", q.Name, t.moved, from.count, state))
	})
	j.Moved, j.Left = j.Moved+t.moved, max(0, from.count-t.moved)
	j.restarted, j.nextOffset = j.restarted+t.origins.restarted, from.nextOffset
	return cmp.Or(err, from.finish())
}

func (m *mover) sourceStamping(ctx context.Context, vhost string) stamping {
	if m.stamping == nil {
		m.stamping = new(m.from.findStamping(ctx, vhost))
	}
	return *m.stamping
}

func (m *mover) targetQueue(ctx context.Context, vhost, name string) (here queue, err error) {
	err = m.To.Get(ctx, apiclient.Path("queues", vhost, name), &here)
	return here, err
}

// grant opens a vhost of the target to the migration's own user.
func (m *mover) grant(ctx context.Context, vhost string) (err error) {
	if !m.granted[vhost] {
		path := apiclient.Path("permissions", vhost, m.To.Login().Username())
		err = m.To.Do(ctx, http.MethodPut, path, apiclient.Object{"configure": ".*", "write": ".*", "read": ".*"}, nil)
		m.granted[vhost] = err == nil
	}
	return err
}

func (m *mover) openTarget(ctx context.Context, q queue) (*target, error) {
	if err := m.grant(ctx, q.VHost); err != nil {
		return nil, fmt.Errorf("at the target: %w", err)
	}
	here, err := m.targetQueue(ctx, q.VHost, q.Name)
	if err != nil {
		return nil, fmt.Errorf("at the target: %w", err)
	}
	if q.Type == stream && here.Type != stream {
		return nil, errors.New("the queue of that name here is not a stream")
	}
	if here.limit("message-ttl") == 0 {
		return nil, errors.New("the queue has a TTL of 0 here, and would drop the messages")
	}
	return openTarget(m.to, here)
}

// reports leaves out the queues that were empty.
func (m *mover) reports() []QueueReport {
	reports := []QueueReport{}
	for _, j := range m.jobs {
		switch {
		case j.Problem != "":
		case j.nextOffset > 0:
			j.Note = "a stream is copied, and stays at the source"
		case j.restarted > 0:
			j.Note = fmt.Sprintf("the TTL of %d starts again, since the source does not tell when they arrived", j.restarted)
		}
		if j.Moved > 0 || j.Left > 0 || j.Problem+j.Note != "" {
			reports = append(reports, j.QueueReport)
		}
	}
	slices.SortFunc(reports, func(a, b QueueReport) int { return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Name, b.Name)) })
	return reports
}

var errGone = errors.New("the queue is no longer at the source")

// orGone turns the refusal of a passive declare into errGone. RabbitMQ answers
// 404 for a queue that is down too, but still lists that, so countLeft reports it.
func orGone(err error) error {
	if e, ok := errors.AsType[*amqp.Error](err); ok && e.Code == amqp.NotFound {
		return errGone
	}
	return err
}
