package amqp10

import (
	"errors"
	"strconv"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/amqp10/management"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire10"
)

// A client manages topology over two links of one name: it sends requests on one, and
// receives the replies on the other.

const managementAddress = "/management"

// replies is those of a management link that wait for credit. It needs the connection's mutex.
type replies struct {
	waiting []due
	used    uint64 // the credit that has gone to replies and drains
}

func (l *link) joinPair(a, answer *wire10.Attach) error {
	paired, _ := a.Properties.Lookup("paired")
	switch {
	case !paired.Bool():
		return wire10.InvalidField.Errorf("Link property 'paired' is not set to boolean value 'true'")
	case len(a.Name) > field.MaxName:
		return wire10.InvalidField.Errorf("the name of a link pair has at most %d bytes", field.MaxName)
	case l.channel.halfOfPair(a.Name, a.Receiver) != nil:
		return wire10.PreconditionFailed.Errorf("the link pair '%s' has that half already", a.Name)
	}
	l.kind, l.pair, answer.Properties = toManagement, a.Name, a.Properties
	return nil
}

func (ch *channel) halfOfPair(name string, forReplies bool) *link {
	for _, l := range ch.links {
		if l.kind == toManagement && !l.detached && l.pair == name && (l.out != nil) == forReplies {
			return l
		}
	}
	return nil
}

// manage carries out a request, and replies.
func (l *link) manage(a *arrival, m *wire10.Message) error {
	ch := l.channel
	c := ch.conn
	back := ch.halfOfPair(l.pair, true)
	if back == nil {
		return channelError{wire10.PreconditionFailed.Errorf("received transfer on half open management link pair")}
	}
	request := management.Request{Body: m.Value()}
	request.Method, _ = m.Property(wire10.Subject).Text()
	request.Target, _ = m.Property(wire10.To).Text()
	response, err := management.Serve(c.Session, c.Broker.ClusterName(), request)
	if errors.Is(err, session.ErrNoRoom) {
		return err
	}
	if errors.Is(err, management.ErrTokenRefused) {
		c.Log(zerolog.WarnLevel).Err(err).Msg("new token refused")
		return wire10.UnauthorizedAccess.Errorf("%v", management.ErrTokenRefused)
	}
	if err != nil {
		return channelError{errorOf(err)}
	}
	l.answer(a, wire10.Accepted)

	d := due{link: back, reply: appendReply(nil, m.Property(wire10.MessageID), response)}
	c.Mu.Lock()
	back.out.replies.waiting = append(back.out.replies.waiting, d)
	ch.charge(&d, 1)
	back.grantReplies(session.Grant{Limit: back.out.limit})
	c.Mu.Unlock()
	c.WakeWriter()
	return ch.checkHeld()
}

func appendReply(dst []byte, requestID wire10.Value, r management.Response) []byte {
	b, mark := wire10.StartDescribed(dst, wire10.DescProperties)
	for range wire10.Subject {
		b = wire10.AppendNull(b)
	}
	b = wire10.AppendNull(wire10.AppendString(b, strconv.Itoa(r.Status)))
	b = wire10.EndFields(requestID.Append(b), mark)

	b, mark = wire10.StartDescribed(b, wire10.DescApplicationProperties)
	b = wire10.EndMap(wire10.AppendString(wire10.AppendString(b, "http:response"), "1.1"), mark)
	return r.Body.Append(wire10.AppendDescriptor(b, wire10.DescValue))
}

// grantReplies is a queue's part in granting credit, for a link that has none. It needs the mutex.
func (l *link) grantReplies(g session.Grant) {
	ch, r := l.channel, &l.out.replies
	for len(r.waiting) > 0 && r.used < g.Limit {
		d := r.waiting[0]
		r.waiting[0], r.waiting = due{}, r.waiting[1:]
		r.used++
		ch.charge(&d, -1)
		ch.offer(&d)
	}
	if g.Drain {
		r.used = max(r.used, g.Limit)
	}
	if g.Drain || g.Echo {
		ch.offer(&due{link: l, used: r.used})
	}
}

// dropReplies forgets those that wait for credit.
func (l *link) dropReplies() {
	mu := &l.channel.conn.Mu
	mu.Lock()
	defer mu.Unlock()
	for _, d := range l.out.replies.waiting {
		l.channel.charge(&d, -1)
	}
	l.out.replies.waiting = nil
}
