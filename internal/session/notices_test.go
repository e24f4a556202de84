package session

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/importer"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
)

// observed is a broker whose vhost is traced, with the queues q and tap.
type observed struct {
	*Request
	t        *testing.T
	admin    *Admin
	registry *vhost.Registry
	log      bytes.Buffer
}

func newObserved(t *testing.T) *observed {
	o := &observed{t: t}
	committer := commit.New(persistence.NewMemory(), nil)
	var err error
	o.registry, err = vhost.Open(vhost.Config{
		Committer: committer, Clock: clock.Frozen(1 << 50), Tuning: blocklog.DefaultTuning(), MaxMessageSize: 1 << 20, Logger: zerolog.New(&o.log),
		Seed: vhost.Seed{VHost: "/", User: "guest", Password: "guest"},
	})
	must(t, err)
	b := NewBroker(Config{Registry: o.registry})
	o.admin = b.Admin().As("root")
	o.Request, err = b.NewRequest(o.admin.Users.Get("guest"), "/")
	must(t, err)
	t.Cleanup(func() {
		o.Close()
		o.registry.Stop()
		must(t, committer.Close())
	})
	_, err = o.admin.Import(&importer.Definitions{Tracing: []importer.Entry[bool]{{VHost: "/", Value: true}}})
	must(t, err)
	o.declare("q")
	o.declare("tap")
	return o
}

func (o *observed) declare(name string) {
	_, err := o.DeclareQueue(QueueDeclaration{Name: name})
	must(o.t, err)
}

func (o *observed) tap(exchange string) {
	must(o.t, o.Bind(BindingDefinition{Source: exchange, Destination: "tap", Key: "#"}))
}

func (o *observed) send(size int) {
	_, err := o.Publish(Offer{RoutingKey: "q", Properties: noProperties}, make([]byte, size))
	must(o.t, err)
}

// tapped takes all that has reached the queue tap, and returns the routing keys.
func (o *observed) tapped() (keys []string) {
	synctest.Wait()
	for {
		d, _, err := o.Get("tap")
		must(o.t, err)
		if d.Message.IsZero() {
			return keys
		}
		keys = append(keys, strings.Clone(d.Message.RoutingKey()))
		o.Settle(Ack)
	}
}

func TestAConsumerWaitsForNoTraceAndTheirMemoryIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size, deliveries = 100 << 10, 120
		o := newObserved(t)
		for range deliveries {
			o.send(size)
		}
		o.tap(vhost.TraceExchange)
		committer := o.registry.Env.Committer
		full, err := committer.Reserve(commit.Publish, committer.CommitBytes())
		must(t, err)
		for range deliveries {
			_, _, err := o.Get("q")
			must(t, err)
		}
		full.Release()
		o.Settle(Ack)

		got := len(o.tapped())
		traces, _ := o.admin.Notices()
		if most := int(committer.CommitBytes() / size); got < most-2 || got > most || traces != (NoticeCounts{Published: uint64(got), Dropped: uint64(deliveries - got)}) {
			t.Errorf("%d traces came of at most %d, and the counts are %+v", got, most, traces)
		}
		o.send(1)
		if keys := o.tapped(); !slices.Equal(keys, []string{"publish."}) {
			t.Errorf("afterwards the traces are %q", keys)
		}
	})
}

func TestAnAlarmLetsOnlyItsOwnEventsThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newObserved(t)
		o.tap(vhost.EventExchange)
		o.tapped()
		for _, source := range []string{"disk", vhost.MemoryAlarm} {
			o.registry.SetAlarm(source, "low")
			o.registry.SetAlarm(source, "lower")
			o.declare("during " + source)
			synctest.Wait()
			o.registry.SetAlarm(source, "")
			o.declare("after " + source)
			if keys := o.tapped(); !slices.Equal(keys, []string{"alarm.set", "alarm.cleared", "queue.created"}) {
				t.Errorf("the events of %s are %q", source, keys)
			}
		}
		if _, events := o.admin.Notices(); events.Dropped != 2 {
			t.Errorf("the counts are %+v", events)
		}
	})
}

func TestNoNoticeIsMadeWhileNothingIsBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newObserved(t)
		o.send(1)
		o.tap(vhost.EventExchange)
		o.tap(vhost.TraceExchange)
		o.send(1)
		_, err := o.DeleteQueue("tap", Condition{})
		must(t, err)
		o.send(1)
		o.declare("unseen")
		synctest.Wait()
		// The events are those of the two bindings.
		if traces, events := o.admin.Notices(); traces != (NoticeCounts{Published: 1}) || events != (NoticeCounts{Published: 2}) {
			t.Errorf("the counts are %+v and %+v", traces, events)
		}
	})
}

func TestChangesAreLoggedWithWhoMadeThem(t *testing.T) {
	o := newObserved(t)
	grant := &importer.Definitions{Users: []importer.Entry[importer.UserChange]{{Value: importer.UserChange{Name: "a\nb", Create: true, Apply: func(u *auth.User) {
		u.Password, u.Permissions["/"] = auth.Password{Algorithm: "sha256", Hash: []byte("secret")}, auth.FullPermission()
	}}}}}
	o.log.Reset()
	must(t, o.admin.UpdateVHost(o.admin.VHost("/"), func(m *Metadata) { m.DefaultQueueType = "classic" })) // as it was by default
	for range 2 {                                                                                          // the second changes nothing
		_, err := o.admin.Import(grant)
		must(t, err)
	}
	must(t, o.admin.UpdateUser("a\nb", func(u *auth.User, _ bool) error {
		u.Password = auth.HashPassword("secret")
		delete(u.Permissions, "/")
		return nil
	}))
	must(t, o.admin.As("other").DeleteUser("a\nb"))
	if o.admin.DeleteUser("a\nb") == nil {
		t.Error("a user was deleted twice")
	}

	got := strings.NewReplacer(`{"level":"info","change":`, "", `,"message":"definition changed"}`, "").Replace(o.log.String())
	if want := `"user.created","by":"root","name":"a\nb"
"user.tags.set","by":"root","name":"a\nb","tags":[]
"permission.created","by":"root","user":"a\nb","vhost":"/","configure":".*","write":".*","read":".*"
"user.password.changed","by":"root","name":"a\nb"
"permission.deleted","by":"root","user":"a\nb","vhost":"/"
"user.deleted","by":"other","name":"a\nb"
`; got != want {
		t.Errorf("the log is\n%s", got)
	}
}
