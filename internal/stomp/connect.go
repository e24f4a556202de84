package stomp

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/session"
)

// leastHeartbeat is the shortest interval that the broker agrees to, as in RabbitMQ.
const leastHeartbeat = time.Second

// login is what the handshake settled.
type login struct {
	session, mechanism string
	// send and expect are the intervals of the broker's heart-beats and the client's, or 0.
	send, expect time.Duration
}

func (c *conn) Handshake() error {
	f, err := c.readConnect()
	if err != nil {
		return err
	}
	if c.version, err = negotiate(f); err != nil {
		return err
	}
	for i := 0; c.version == v10 && i < len(f.headers); i++ {
		f.headers[i].value = strings.TrimLeft(f.headers[i].value, " ")
	}
	if err := c.login.agreeOnHeartbeats(f); err != nil {
		return err
	}
	user, err := c.authenticate(f)
	if err != nil {
		return err
	}
	c.login.session = "session-" + rand.Text()[:16]
	vhost := c.config.DefaultVHost
	if host, _ := f.get("host"); host != "" {
		vhost = asEscaped(host)
	}
	if err := c.Open(user, vhost); err != nil {
		return fatal("Bad CONNECT", "Virtual host '%s' access denied: %v", vhost, err)
	}
	if c.channel, err = c.Session.OpenChannel(1); err != nil {
		return err
	}

	l := &c.login
	connected := appendHeader([]byte("CONNECTED\n"), v10, "server", c.config.Server)
	connected = fmt.Appendf(connected, "session:%s\nheart-beat:%d,%d\nversion:%s\n\n"+frameEnd,
		l.session, l.send.Milliseconds(), l.expect.Milliseconds(), versionNames[c.version])
	c.Mu.Lock()
	c.appendFrame(connected)
	c.Mu.Unlock()
	c.WakeWriter()
	c.StartHeartbeat(l.send/2, 5*l.expect/2)
	return nil
}

// readConnect returns the first frame, with no escapes undone.
func (c *conn) readConnect() (*frame, error) {
	f, limit := new(frame), c.Broker.LoginBytes(maxLoginBytes)
	for {
		c.In.Consume(betweenFrames(c.In.Unread()))
		input := c.In.Unread()
		n, err := f.parseHead(input, unagreed, limit)
		if n > 0 && f.command != "CONNECT" && f.command != "STOMP" {
			return nil, fatal("Illegal command", "You must log in using CONNECT first")
		}
		if n > 0 {
			n, err = f.parseBare(input, n, limit)
		}
		if err != nil {
			return nil, err
		}
		if n > 0 {
			f.own()
			c.In.Consume(n)
			return f, nil
		}
		if err := c.Fill(); err != nil {
			return nil, err
		}
	}
}

func negotiate(f *frame) (version, error) {
	offers, given := f.get("accept-version")
	if !given {
		return v10, nil
	}
	best := -1
	for offer := range strings.SplitSeq(offers, ",") {
		best = max(best, slices.Index(versionNames, strings.TrimSpace(offer)))
	}
	if best < 0 {
		return v10, fatal("Version mismatch", "Supported versions are %s", strings.Join(versionNames, ","))
	}
	return version(best), nil
}

func (l *login) agreeOnHeartbeats(f *frame) error {
	offer, given := f.get("heart-beat")
	if !given {
		return nil
	}
	interval := func(text string) (time.Duration, error) {
		ms, err := strconv.ParseUint(strings.TrimSpace(text), 10, 32)
		if ms == 0 {
			return 0, err
		}
		return max(time.Duration(ms)*time.Millisecond, leastHeartbeat), err
	}
	sends, wants, _ := strings.Cut(offer, ",")
	var sendErr, expectErr error
	l.send, sendErr = interval(wants)
	l.expect, expectErr = interval(sends)
	if sendErr != nil || expectErr != nil {
		return fatal("Bad CONNECT", "'heart-beat' is %s, and has to be two numbers of milliseconds, as in 10000,10000", quoted(offer))
	}
	return nil
}

// asEscaped undoes the escapes of a value in CONNECT, if it can be read that way. The
// specification has none there, but RabbitMQ reads them, and some clients write them.
func asEscaped(value string) string {
	if unescaped, ok := unescape(value); ok {
		return unescaped
	}
	return value
}

func (c *conn) authenticate(f *frame) (*auth.User, error) {
	name, named := f.get("login")
	password, hasPassword := f.get("passcode")
	credentials := session.Credentials{Protocol: "stomp"}
	c.login.mechanism = "PLAIN"
	switch {
	case named:
	case c.Certificate() != nil && c.Broker.Offers("EXTERNAL"):
		c.login.mechanism, credentials.Certificate = "EXTERNAL", c.Certificate()
	case !c.Broker.Offers("ANONYMOUS"):
		return nil, fatal("Bad CONNECT", "Missing login or passcode header(s)")
	default:
		c.login.mechanism, name = "ANONYMOUS", auth.Guest
	}
	if name == auth.Guest && !hasPassword && c.Broker.Offers("ANONYMOUS") {
		password = auth.Guest
	}

	credentials.User, credentials.Password = asEscaped(name), asEscaped(password)
	shown, user, err := c.Login(credentials)
	if err != nil && (credentials.User != name || credentials.Password != password) {
		credentials.User, credentials.Password = name, password
		shown, user, err = c.Login(credentials)
	}
	if err == nil {
		return user, nil
	}
	c.Log(zerolog.WarnLevel).Str("user", shown).Str("mechanism", c.login.mechanism).Err(err).Msg("login refused")
	if errors.Is(err, session.ErrForeignPage) || errors.Is(err, session.ErrRemoteGuest) {
		return nil, fatal("Bad CONNECT", "Access refused for user '%s': %v", shown, err)
	}
	return nil, fatal("Bad CONNECT", "Access refused for user '%s'", shown)
}

func (c *conn) DescribeLogin(d *session.Description) {
	d.Protocol, d.Mechanism = "STOMP "+versionNames[c.version], c.login.mechanism
	d.Properties = field.Table{{Name: "product", Value: field.String("STOMP client")}}
	d.ChannelMax, d.Heartbeat = 1, c.login.expect
}
