package node_test

import (
	"errors"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/node"
	"github.com/settmq/settmq/persistence"
)

func TestUsersAndVHostsSurviveARestartAndAreSeededOnce(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := startSite(t, node.Config{DataDir: dir})
	s.putVHost("empty")
	s.grant("^mine$", ".*", "")
	s.grantTopic("amq.topic", "^mine$", "")
	s.changeUser(func(u *auth.User) { u.Tags = []string{auth.Administrator} })
	s.must(s.Registry().DeleteUser("guest"))
	s.must(s.Close())

	s = startSite(t, node.Config{DataDir: dir, DefaultUser: "late", DefaultPass: "late", DefaultVHost: "late"})
	s.refused(s.link("u").declare("mine", nil), "")
	s.refused(s.link("u").declare("q", nil), denied("configure", "queue", "q"))
	if err := s.link("u").publish("amq.topic", "k", amqp.Publishing{}); err == nil {
		t.Error("the topic permission is gone")
	}
	r := s.Registry()
	if users, vhosts := r.Users.All(), r.VHosts(); len(users) != 1 || len(vhosts) != 2 || vhosts[0].Metadata().Description != "about empty" {
		t.Errorf("%d users and %d vhosts, of which the first has %+v", len(users), len(vhosts), vhosts[0].Metadata())
	}
}

var errDiskFault = errors.New("injected disk fault")

type faultyStore struct {
	persistence.Store
	failing atomic.Bool
}

func (f *faultyStore) Apply(c *persistence.Commit) error {
	if f.failing.Load() {
		return errDiskFault
	}
	return f.Store.Apply(c)
}

func TestFailedCommitConfirmsNothingAndStopsTheBroker(t *testing.T) {
	for name, durably := range map[string]func(*link) error{
		"publish": func(l *link) error { return l.publish("", "q", amqp.Publishing{DeliveryMode: amqp.Persistent}) },
		"declare": func(l *link) error { return l.declare("new", nil) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store := &faultyStore{Store: persistence.NewMemory()}
			s := startSite(t, node.Config{Store: store})
			l, idle := s.link("guest"), s.link("guest")
			s.must(l.declare("q", nil))
			s.must(s.Err())

			store.failing.Store(true)
			if e, ok := errors.AsType[*amqp.Error](durably(l)); !ok || e.Code != amqp.InternalError {
				t.Errorf("the client was told %v", e)
			}
			s.refused(idle.closure(), "INTERNAL_ERROR - the broker's storage has failed")
			within(t, s.Done())
			if !errors.Is(s.Err(), errDiskFault) || !errors.Is(s.Close(), errDiskFault) || s.Restart() == nil {
				t.Errorf("Err is %v, and Close %v", s.Err(), s.Close())
			}
		})
	}
}

func TestAlarmHoldsPublishesButNotEarlierAcks(t *testing.T) {
	s, admin := furnished(t)
	s.must(admin.publish("", "q", amqp.Publishing{}))
	worker := s.link("guest")
	blockings := worker.conn.NotifyBlocked(make(chan amqp.Blocking, 2))
	d, _, err := worker.Get("q", false)
	s.must(err)

	s.Registry().SetAlarm("disk", "low on disk")
	s.must(d.Ack(false))
	confirm, err := worker.PublishWithDeferredConfirm("", "q", false, false, amqp.Publishing{})
	s.must(err)
	if b := within(t, blockings); !b.Active || b.Reason != "low on disk" {
		t.Errorf("got %+v", b)
	}
	s.Advance(0) // the broker has now read all that was sent
	q := s.Registry().VHost("v").Queue("q")
	if stats := q.Stats(); stats.Ready != 0 || stats.Unacked != 0 {
		t.Errorf("under the alarm: %+v", stats)
	}

	s.Registry().SetAlarm("disk", "")
	if b := within(t, blockings); b.Active || !confirm.Wait() || q.Stats().Ready != 1 {
		t.Errorf("after the alarm: %+v, %+v", b, q.Stats())
	}
}
