package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/wire"
)

func TestHandshakeOffer(t *testing.T) {
	e := newEnv(t)
	r, greeting := e.greet()
	mechanisms := strings.Fields(greeting.Mechanisms)
	slices.Sort(mechanisms)
	e.equal("mechanisms", mechanisms, []string{"AMQPLAIN", "ANONYMOUS", "PLAIN"})
	r.write(method(0, e.plain()))
	e.equal("tune", next[*wire.ConnectionTune](r), &wire.ConnectionTune{ChannelMax: 2047, FrameMax: 131072, Heartbeat: 60})
}

func (e *env) answerToHeader(header string) string {
	e.t.Helper()
	r := e.dial()
	r.write([]byte(header))
	return string(r.rest(0))
}

func TestProtocolHeader(t *testing.T) {
	e := newEnv(t)
	e.equal("answer", e.answerToHeader("AMQP\x00\x00\x09\x07"), wire.ProtocolHeader)
	r := e.dial()
	r.write([]byte("AMQP\x01\x01\x00\x09"))
	next[*wire.ConnectionStart](r)
}

func TestAnyWrongProtocolHeaderIsToldOurs(t *testing.T) {
	ours(t, "RabbitMQ answers with the header of AMQP 1.0")
	e := newEnv(t)
	for _, header := range []string{"GET / HT", "AMQP\x01\x01\x08\x00", "AMQP\x02\x01\x00\x00"} {
		e.equal(fmt.Sprintf("answer to %q", header), e.answerToHeader(header), wire.ProtocolHeader)
	}
}

// amqplain is a login as php-amqplib sends it: a table without its length.
func (e *env) amqplain(password string) *wire.ConnectionStartOk {
	login := e.plain("authentication_failure_close")
	login.Mechanism = "AMQPLAIN"
	response := field.AppendField(nil, "LOGIN", field.String(e.uri().Username))
	login.Response = string(field.AppendField(response, "PASSWORD", field.String(password)))
	return login
}

func TestLoginMechanisms(t *testing.T) {
	e := newEnv(t)
	bare := e.plain()
	bare.ClientProperties = nil
	for _, login := range []*wire.ConnectionStartOk{bare, e.amqplain(e.uri().Password), {Mechanism: "ANONYMOUS", Locale: "en_US"}} {
		e.login(login).open(defaultTune).sync()
	}
}

func TestLoginRefused(t *testing.T) {
	t.Parallel()
	plain := func(e *env, user, password string) *wire.ConnectionStartOk {
		login := e.plain("authentication_failure_close")
		login.Response = "\x00" + user + "\x00" + password
		return login
	}
	for name, build := range map[string]func(e *env) *wire.ConnectionStartOk{
		"PLAIN password":    func(e *env) *wire.ConnectionStartOk { return plain(e, e.uri().Username, "wrong") },
		"PLAIN user":        func(e *env) *wire.ConnectionStartOk { return plain(e, e.prefix, e.uri().Password) },
		"AMQPLAIN password": func(e *env) *wire.ConnectionStartOk { return e.amqplain("wrong") },
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := newEnv(t).greet()
			login := build(r.env)
			r.write(method(0, login))
			r.connectionClosed(403, 0, "Login was refused using authentication mechanism "+login.Mechanism+". For details see the broker logfile.")
		})
	}
}

func TestLoginRefusedInSilenceWithoutTheCapability(t *testing.T) {
	r, _ := newEnv(t).greet()
	r.write(method(0, &wire.ConnectionStartOk{Mechanism: "PLAIN", Response: "\x00nobody\x00x", Locale: "en_US"}))
	r.equal("sent before hanging up", string(r.rest(0)), "")
}

func TestUnknownVhost(t *testing.T) {
	e := newEnv(t)
	for _, vhost := range []string{e.prefix, ""} {
		r := e.login(e.plain())
		r.write(method(0, &defaultTune), method(0, &wire.ConnectionOpen{VirtualHost: vhost}))
		r.connectionClosed(530, wire.IDConnectionOpen, "vhost "+vhost+" not found")
	}
}

func TestBadLoginStep(t *testing.T) {
	t.Parallel()
	for name, m := range map[string]wire.Method{
		"unknown mechanism":   &wire.ConnectionStartOk{Mechanism: "OTHER", Locale: "en_US"},
		"tune-ok out of turn": &defaultTune,
		"open out of turn":    &wire.ConnectionOpen{VirtualHost: "/"},
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := newEnv(t).greet()
			r.write(method(0, m))
			r.turnedAway()
		})
	}
}

func TestTuneOutsideTheOffer(t *testing.T) {
	t.Parallel()
	for _, tune := range []wire.ConnectionTuneOk{
		{ChannelMax: 2048, FrameMax: frameMax}, {ChannelMax: 2047, FrameMax: frameMax + 1}, {ChannelMax: 2047, FrameMax: 4095},
	} {
		t.Run(fmt.Sprint(tune), func(t *testing.T) {
			e := newEnv(t)
			r := e.login(e.plain())
			r.write(method(0, &tune))
			r.turnedAway()
		})
	}
}

// carries sends a large body in frames of that size, and gets it back in frames
// that are no larger.
func (r *raw) carries(frameSize int) {
	r.t.Helper()
	q, sent := r.queue(nil), noise(0, 300_000)
	r.write(publishFrame(q), headerFrame(len(sent)), wire.AppendBody(nil, 1, sent, frameSize))
	_, body, largest := r.get(q)
	r.equal("body intact", body == string(sent), true)
	r.equal("largest frame", largest, frameSize)
}

func TestTuneWithinTheOffer(t *testing.T) {
	e := newEnv(t)
	e.login(e.plain()).open(wire.ConnectionTuneOk{ChannelMax: 1, FrameMax: 8192, Heartbeat: 600}).carries(8192)
}

func TestTuneToTheSpecsMinimumOrNoLimit(t *testing.T) {
	ours(t, "RabbitMQ refuses frame_max 4096, and 0 for either limit")
	e := newEnv(t)
	e.login(e.plain()).open(wire.ConnectionTuneOk{ChannelMax: 2047, FrameMax: 4096}).carries(4096)
	e.login(e.plain()).open(wire.ConnectionTuneOk{}).carries(frameMax)
}

func TestChannelMaxLimitsTheCountNotTheNumbers(t *testing.T) {
	e := newEnv(t)
	r := e.login(e.plain()).open(wire.ConnectionTuneOk{ChannelMax: 2, FrameMax: frameMax})
	r.write(method(65535, &wire.ChannelOpen{}))
	next[*wire.ChannelOpenOk](r)
	r.write(method(2, &wire.ChannelOpen{}))
	r.connectionClosed(530, 0, "number of channels opened (2) has reached the negotiated channel_max (2)")
}

// pika and rabbitmq-c set the reserved bit; py-amqp and others close with code 0.
func TestClientsOddOpenAndClose(t *testing.T) {
	e := newEnv(t)
	r := e.login(e.plain())
	open := payload(&wire.ConnectionOpen{VirtualHost: e.vhost()})
	open[len(open)-1] = 1
	r.write(method(0, &defaultTune), frame(wire.FrameMethod, 0, open))
	next[*wire.ConnectionOpenOk](r)
	call[*wire.ChannelOpenOk](r, &wire.ChannelOpen{})
	call[*wire.ChannelCloseOk](r, &wire.ChannelClose{})
	r.write(method(0, &wire.ConnectionClose{}))
	next[*wire.ConnectionCloseOk](r)
}

// endsAfter expects the broker to end the connection, with or without a reason,
// about limit from now.
func (r *raw) endsAfter(limit time.Duration) {
	r.t.Helper()
	began := time.Now()
	r.rest(limit)
	if took := time.Since(began); took < limit/2 {
		r.t.Fatalf("the connection ended after %v, want about %v", took, limit)
	}
}

func TestStalledHandshakeIsDropped(t *testing.T) {
	slow(t)
	r, _ := newEnv(t).greet()
	r.endsAfter(10 * time.Second)
}

func TestUnansweredCloseEndsTheSocket(t *testing.T) {
	slow(t)
	r := newEnv(t).raw()
	call[*wire.ConnectionClose](r, &wire.ChannelOpen{})
	r.rest(30 * time.Second)
}
