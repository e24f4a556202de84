package node_test

import (
	"cmp"
	"errors"
	"net/url"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/importer"
	"github.com/settmq/settmq/internal/node"
	"github.com/settmq/settmq/internal/node/durable"
	"github.com/settmq/settmq/internal/pattern"
	"github.com/settmq/settmq/internal/vhost"
)

// site is a broker with a vhost "v", in which guest may do everything and the
// user "u" what a test grants.
type site struct {
	*node.Node
	t *testing.T
}

func startSite(t *testing.T, c node.Config) *site {
	t.Helper()
	c.AMQPAddr, c.InMemory, c.MemoryLimit, c.DefaultVHost = "127.0.0.1:0", c.DataDir == "", -1, cmp.Or(c.DefaultVHost, "v")
	n, err := durable.Start(c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = n.Close() }) // the tests that care close it themselves
	return &site{n, t}
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) pattern(source string) pattern.Pattern {
	p, err := pattern.Compile(source)
	s.must(err)
	return p
}

func (s *site) putVHost(name string) {
	_, err := importer.Import(s.Registry(), &importer.Definitions{
		VHosts: []importer.Entry[vhost.Metadata]{{VHost: name, Value: vhost.Metadata{Description: "about " + name}}},
	})
	s.must(err)
}

func (s *site) changeUser(change func(*auth.User)) {
	s.t.Helper()
	s.must(s.Registry().UpdateUser("u", func(u *auth.User, exists bool) error {
		if !exists {
			u.Password = auth.HashPassword("u")
		}
		change(u)
		return nil
	}))
}

func (s *site) grant(configure, write, read string) {
	s.t.Helper()
	s.changeUser(func(u *auth.User) {
		u.Permissions["v"] = auth.Permission{Configure: s.pattern(configure), Write: s.pattern(write), Read: s.pattern(read)}
	})
}

func (s *site) grantTopic(exchange, write, read string) {
	s.t.Helper()
	s.changeUser(func(u *auth.User) {
		u.Topics["v"] = map[string]auth.TopicPermission{exchange: {Write: s.pattern(write), Read: s.pattern(read)}}
	})
}

// dial logs in a user whose password is its name.
func (s *site) dial(user, vhost string) (*amqp.Connection, error) {
	u := url.URL{Scheme: "amqp", User: url.UserPassword(user, user), Host: s.URL().Host, Path: "/" + vhost}
	conn, err := amqp.Dial(u.String())
	if err == nil {
		s.t.Cleanup(func() { _ = conn.Close() }) // the broker may have closed it
	}
	return conn, err
}

// link is a channel in confirm mode on a connection of its own.
type link struct {
	*amqp.Channel
	site   *site
	conn   *amqp.Connection
	closed chan *amqp.Error
}

func (s *site) link(user string) *link {
	s.t.Helper()
	conn, err := s.dial(user, "v")
	s.must(err)
	ch, err := conn.Channel()
	s.must(err)
	s.must(ch.Confirm(false))
	return &link{ch, s, conn, ch.NotifyClose(make(chan *amqp.Error, 1))}
}

func (l *link) declare(queue string, arguments amqp.Table) error {
	_, err := l.QueueDeclare(queue, true, false, false, false, arguments)
	return err
}

// publish returns why the broker closed the channel, if it did.
func (l *link) publish(exchange, key string, m amqp.Publishing) error {
	confirm, err := l.PublishWithDeferredConfirm(exchange, key, false, false, m)
	if err == nil && !confirm.Wait() {
		return l.closure()
	}
	return err
}

func (l *link) closure() error {
	if err := within(l.site.t, l.closed); err != nil {
		return err
	}
	return errors.New("closed with no reason")
}

func within[T any](t *testing.T, c <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(30 * time.Second):
		t.Fatal("timed out")
	}
	return v
}

// refused expects that reply text, or with an empty one no error.
func (s *site) refused(err error, text string) {
	s.t.Helper()
	if e, ok := errors.AsType[*amqp.Error](err); (text != "" || err != nil) && (!ok || e.Reason != text) {
		s.t.Errorf("got %v, want %q", err, text)
	}
}
