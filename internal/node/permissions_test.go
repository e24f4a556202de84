package node_test

import (
	"errors"
	"fmt"
	"net"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	server "github.com/settmq/settmq/amqp"
	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/node"
)

// furnished has the queue "q" and the topic exchanges "x" and "y".
func furnished(t *testing.T) (*site, *link) {
	t.Parallel()
	s := startSite(t, node.Config{})
	admin := s.link("guest")
	s.must(admin.declare("q", nil))
	for _, name := range []string{"x", "y"} {
		s.must(admin.ExchangeDeclare(name, "topic", true, false, false, false, nil))
	}
	return s, admin
}

func denied(right, kind, name string) string {
	return fmt.Sprintf("ACCESS_REFUSED - %s access to %s '%s' in vhost 'v' refused for user 'u'", right, kind, name)
}

func deniedTopic(right, key string) string {
	return denied(right, fmt.Sprintf("topic '%s' in exchange", key), "x")
}

// Each method works with just the rights that it needs, and is refused for each
// of them that is missing.
func TestRightsNeeded(t *testing.T) {
	type need struct{ right, kind, name string }
	binding := []need{{"write", "queue", "q"}, {"read", "exchange", "x"}}
	exchangeBinding := []need{{"write", "exchange", "y"}, {"read", "exchange", "x"}}
	for name, c := range map[string]struct {
		call  func(*link) error
		needs []need
	}{
		"declare queue": {func(l *link) error { return l.declare("new", nil) }, []need{{"configure", "queue", "new"}}},
		"declare queue that dead-letters": {
			func(l *link) error { return l.declare("new", amqp.Table{"x-dead-letter-exchange": "x"}) },
			[]need{{"configure", "queue", "new"}, {"read", "queue", "new"}, {"write", "exchange", "x"}},
		},
		"declare exchange with an alternate": {
			func(l *link) error {
				return l.ExchangeDeclare("new", "direct", true, false, false, false, amqp.Table{"alternate-exchange": "x"})
			},
			[]need{{"configure", "exchange", "new"}, {"read", "exchange", "new"}, {"write", "exchange", "x"}},
		},
		"passive declares": {func(l *link) error {
			_, err := l.QueueDeclarePassive("q", true, false, false, false, nil)
			return errors.Join(err, l.ExchangeDeclarePassive("x", "topic", true, false, false, false, nil))
		}, nil},
		"delete queue":    {func(l *link) error { _, err := l.QueueDelete("q", false, false, false); return err }, []need{{"configure", "queue", "q"}}},
		"delete exchange": {func(l *link) error { return l.ExchangeDelete("x", false, false) }, []need{{"configure", "exchange", "x"}}},
		"bind queue":      {func(l *link) error { return l.QueueBind("q", "k", "x", false, nil) }, binding},
		"unbind queue":    {func(l *link) error { return l.QueueUnbind("q", "k", "x", nil) }, binding},
		"bind exchange":   {func(l *link) error { return l.ExchangeBind("y", "k", "x", false, nil) }, exchangeBinding},
		"unbind exchange": {func(l *link) error { return l.ExchangeUnbind("y", "k", "x", false, nil) }, exchangeBinding},
		"publish":         {func(l *link) error { return l.publish("x", "k", amqp.Publishing{}) }, []need{{"write", "exchange", "x"}}},
		"publish to the default exchange": {
			func(l *link) error { return l.publish("", "q", amqp.Publishing{}) }, []need{{"write", "exchange", "amq.default"}},
		},
		"get":     {func(l *link) error { _, _, err := l.Get("q", true); return err }, []need{{"read", "queue", "q"}}},
		"purge":   {func(l *link) error { _, err := l.QueuePurge("q", false); return err }, []need{{"read", "queue", "q"}}},
		"consume": {func(l *link) error { _, err := l.Consume("q", "", true, false, false, false, nil); return err }, []need{{"read", "queue", "q"}}},
	} {
		t.Run(name, func(t *testing.T) {
			s, _ := furnished(t)
			for _, missing := range append(c.needs[:len(c.needs):len(c.needs)], need{}) {
				rights, want := map[string]string{}, ""
				for _, n := range c.needs {
					if n == missing {
						want = denied(n.right, n.kind, n.name)
					} else {
						rights[n.right] = "^" + n.name + "$"
					}
				}
				s.grant(rights["configure"], rights["write"], rights["read"])
				s.refused(c.call(s.link("u")), want)
			}
		})
	}
}

func TestPatternsAreUnanchoredAndMayLookAhead(t *testing.T) {
	s, _ := furnished(t)
	s.grant(`jobs(?!\.secret)`, "", "")
	s.refused(s.link("u").declare("my.jobs.1", nil), "")
	s.refused(s.link("u").declare("jobs.secret", nil), denied("configure", "queue", "jobs.secret"))
}

func TestTopicPermissions(t *testing.T) {
	s, _ := furnished(t)
	s.grant(".*", ".*", ".*")
	s.grantTopic("x", `^{vhost}\.{username}\.`, `^news\.`)
	s.refused(s.link("u").publish("x", "v.u.1", amqp.Publishing{}), "")
	s.refused(s.link("u").publish("x", "v.other.1", amqp.Publishing{}), deniedTopic("write", "v.other.1"))
	s.refused(s.link("u").publish("y", "anything", amqp.Publishing{}), "")
	s.refused(s.link("u").QueueBind("q", "news.#", "x", false, nil), "")
	s.refused(s.link("u").QueueBind("q", "#", "x", false, nil), deniedTopic("read", "#"))
	s.refused(s.link("u").QueueUnbind("q", "#", "x", nil), deniedTopic("read", "#"))
	s.refused(s.link("u").ExchangeBind("y", "#", "x", false, nil), deniedTopic("read", "#"))

	s.grantTopic("x", "", "")
	s.refused(s.link("u").publish("x", "k", amqp.Publishing{}), deniedTopic("write", "k"))
	s.refused(s.link("u").publish("x", "", amqp.Publishing{}), "")

	s.grantTopic("amq.direct", "", "")
	s.refused(s.link("u").publish("amq.direct", "k", amqp.Publishing{}), "")
}

func TestTopicPermissionsCoverExtraKeys(t *testing.T) {
	s, _ := furnished(t)
	s.grant(".*", ".*", ".*")
	s.grantTopic("x", "^mine$", "")
	for _, header := range []string{"CC", "BCC"} {
		m := amqp.Publishing{Headers: amqp.Table{header: []any{"mine", "theirs"}}}
		s.refused(s.link("u").publish("x", "mine", m), deniedTopic("write", "theirs"))
	}
}

func TestOnlyAnImpersonatorMayClaimAnotherUserID(t *testing.T) {
	s, _ := furnished(t)
	s.grant("", ".*", "")
	m := amqp.Publishing{UserId: "other"}
	s.refused(s.link("u").publish("x", "k", m), "PRECONDITION_FAILED - user_id property set to 'other' but authenticated user was 'u'")
	s.changeUser(func(u *auth.User) { u.Tags = []string{"impersonator"} })
	s.refused(s.link("u").publish("x", "k", m), "")
}

func TestRevokingWriteStopsAnOpenPublisher(t *testing.T) {
	s, _ := furnished(t)
	s.grant("", ".*", "")
	first, second := s.link("u"), s.link("u")
	s.must(first.publish("x", "k", amqp.Publishing{}))
	s.must(second.publish("x", "k", amqp.Publishing{}))
	s.grantTopic("x", "^other$", "")
	s.refused(first.publish("x", "k", amqp.Publishing{}), deniedTopic("write", "k"))
	s.grant("", "", "")
	s.refused(second.publish("x", "other", amqp.Publishing{}), denied("write", "exchange", "x"))
}

func TestRevokingReadClosesOnlyTheChannelsThatNeedIt(t *testing.T) {
	s, admin := furnished(t)
	s.must(admin.declare("kept", nil))
	s.grant("", "", ".*")
	l := s.link("u")
	lost, err := l.Consume("q", "", false, false, false, false, nil)
	s.must(err)
	other, err := l.conn.Channel()
	s.must(err)
	kept, err := other.Consume("kept", "", true, false, false, false, nil)
	s.must(err)
	s.must(admin.publish("", "q", amqp.Publishing{}))
	within(t, lost)

	s.grant("", "", "^kept$")
	s.refused(l.closure(), denied("read", "queue", "q"))
	if d, ok, err := admin.Get("q", true); err != nil || !ok || !d.Redelivered {
		t.Errorf("the unacknowledged message did not come back: %t, %v", ok, err)
	}
	s.must(admin.publish("", "kept", amqp.Publishing{Body: []byte("still")}))
	if d := within(t, kept); string(d.Body) != "still" {
		t.Errorf("the other consumer got %q", d.Body)
	}
}

func TestDeletingAUserClosesItsConnections(t *testing.T) {
	s, admin := furnished(t)
	s.grant(".*", ".*", ".*")
	l := s.link("u")
	s.must(s.Registry().DeleteUser("u"))
	s.refused(l.closure(), "CONNECTION_FORCED - user 'u' is deleted")
	if _, err := s.dial("u", "v"); !errors.Is(err, amqp.ErrCredentials) {
		t.Errorf("logging in again: %v", err)
	}
	s.must(admin.declare("q", nil))
}

func TestDeletingAVHostTakesItsConnectionsQueuesAndRights(t *testing.T) {
	s, _ := furnished(t)
	s.grant(".*", ".*", ".*")
	l := s.link("u")
	s.must(s.Registry().DeleteVHost("v"))
	s.refused(l.closure(), "CONNECTION_FORCED - vhost 'v' is deleted")
	s.putVHost("v")
	s.must(s.Restart())
	_, err := s.dial("u", "v")
	s.refused(err, "NOT_ALLOWED - access to vhost 'v' refused for user 'u'")
	if queues := s.Registry().VHost("v").Queues(); len(queues) > 0 {
		t.Errorf("the new vhost has %d queues", len(queues))
	}
}

// fromAfar is a loopback connection that tells of another peer.
type fromAfar struct{ net.Conn }

func (fromAfar) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 1} }

func (s *site) loginFromAfar(user string) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	defer func() { _ = listener.Close() }()
	near, err := net.Dial("tcp", listener.Addr().String())
	s.must(err)
	far, err := listener.Accept()
	s.must(err)

	front := server.NewServer(server.Config{Broker: s.Broker()})
	defer front.Close(nil)
	defer func() { _ = near.Close() }()
	front.Serve(fromAfar{far}, nil)
	_, err = amqp.Open(near, amqp.Config{Vhost: "v", SASL: []amqp.Authentication{&amqp.PlainAuth{Username: user, Password: user}}})
	return err
}

func TestGuestLogsInFromLoopbackOnly(t *testing.T) {
	s, _ := furnished(t)
	s.grant("", "", "")
	if err := s.loginFromAfar("guest"); !errors.Is(err, amqp.ErrCredentials) {
		t.Errorf("got %v", err)
	}
	s.must(s.loginFromAfar("u"))
	s.must(startSite(t, node.Config{RemoteGuest: true}).loginFromAfar("guest"))
}
