package amqp10

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/wire10"
)

func TestHandshakes(t *testing.T) {
	choose := func(mechanism, response string) []byte {
		return wire10.AppendFrame([]byte(wire10.SASLHeader), wire10.FrameSASL, 0, wire10.SASLInit{Mechanism: mechanism, Response: response})
	}
	response := wire10.Encoded(section(wire10.DescSASLResponse, wire10.EndFields, wire10.AppendBinary(nil, "\x00guest\x00guest")))
	refused := []string{"SASL", "sasl-mechanisms", "sasl-outcome 1", "EOF"}
	closed := func(why string) []string {
		return []string{"SASL", "sasl-mechanisms", "sasl-outcome 0", "AMQP", "open", "close " + why}
	}
	for name, c := range map[string]struct {
		sent []byte
		want []string
	}{
		"no SASL":          {[]byte(wire10.ProtocolHeader), []string{"SASL", "EOF"}},
		"wrong password":   {choose("PLAIN", "\x00guest\x00no"), refused},
		"as somebody else": {choose("PLAIN", "other\x00guest\x00guest"), refused},
		"no certificate":   {choose("EXTERNAL", ""), refused},
		"challenge": {
			wire10.AppendFrame(choose("PLAIN", ""), wire10.FrameSASL, 0, response), []string{"SASL", "sasl-mechanisms", "sasl-challenge", "sasl-outcome 0"},
		},
		"large frame":  {[]byte(wire10.SASLHeader + "\x7f\xff\xff\xff\x02\x01\x00\x00"), []string{"SASL", "sasl-mechanisms", "EOF"}},
		"no vhost":     {opening(wire10.Open{MaxFrameSize: 512, Hostname: "vhost:none"}), closed("not-allowed")},
		"small frames": {opening(wire10.Open{MaxFrameSize: 511}), closed("frame-size-too-small")},
		"impatient":    {opening(wire10.Open{MaxFrameSize: 512, IdleTimeout: 1}), closed("not-allowed")},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, r *rig) {
				p := r.dial()
				p.write(c.sent)
				p.expect(c.want...)
			})
		})
	}
}

func TestIdleTimeouts(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		p := r.dial()
		p.write(opening(wire10.Open{MaxFrameSize: 512, IdleTimeout: 20_000}))
		p.take()
		for range 4 {
			time.Sleep(20 * time.Second)
			p.expect("empty", "empty")
			p.write(wire10.AppendEmptyFrame(nil))
		}
		time.Sleep(idleTimeout - time.Second)
		if got := p.take(); slices.ContainsFunc(got, func(s string) bool { return s != "empty" }) {
			t.Fatalf("got %q too early", got)
		}
		time.Sleep(idleTimeout / 2)
		if got := p.take(); !slices.Contains(got, "close resource-limit-exceeded") {
			t.Fatalf("got %q", got)
		}
	})
}

func TestMistakesEndWhatTheyAreAbout(t *testing.T) {
	transfer := func(t wire10.Transfer, payload string) []byte { return frames(0, withPayload{t, []byte(payload)}) }
	first := wire10.Transfer{DeliveryID: message.Some[uint32](0)}
	raw := func(body string) []byte {
		b, mark := wire10.StartFrame(nil, wire10.FrameAMQP, 0)
		return wire10.EndFrame(append(b, body...), mark, 0)
	}
	for name, c := range map[string]struct {
		sent []byte
		want []string
	}{
		"frame too large":    {[]byte("\xff\xff\xff\xff\x02\x00\x00\x00"), []string{"close connection:framing-error"}},
		"body in the header": {[]byte("\x00\x00\x00\x08\x01\x00\x00\x00"), []string{"close connection:framing-error"}},
		"list too long":      {raw("\x00\x53\x12\xd0\xff\xff\xff\xf0\xff\xff\xff\xf0"), []string{"close decode-error"}},
		"no handle":          {raw("\x00\x53\x14\x45"), []string{"close decode-error"}},
		"second open":        {frames(0, plainOpen), []string{"close illegal-state"}},
		"second begin":       {frames(0, plainBegin), []string{"close illegal-state"}},
		"high channel":       {frames(10, plainBegin), []string{"close connection:framing-error"}},
		"no session":         {frames(1, sender(1, "q")), []string{"close illegal-state"}},
		"high handle":        {frames(0, sender(10, "q")), []string{"close connection:framing-error"}},
		"handle in use":      {frames(0, sender(0, "q"), sender(1, "q"), wire10.End{}, plainBegin), []string{"end session:handle-in-use", "begin"}},
		"unattached":         {transfer(wire10.Transfer{Handle: 5}, ""), []string{"end session:unattached-handle"}},
		"ahead of window":    {frames(0, wire10.Flow{NextIncomingID: message.Some[uint32](1)}), []string{"end session:window-violation"}},
		"no outcome":         {frames(0, settle(0, 0, wire10.Declared(nil))), []string{"end invalid-field"}},
		"no delivery-id":     {transfer(wire10.Transfer{}, ""), []string{"detach invalid-field"}},
		"bad address":        {frames(0, sender(1, "/exchanges/a/b/c")), []string{"attach", "detach invalid-field"}},
		"bad section":        {transfer(first, "\x00\x53\x75\xb0\xff\xff\xff\xff"), []string{"0-0 rejected decode-error"}},
		"sections disordered": {
			transfer(first, "\x00\x53\x75\xa0\x00\x00\x53\x70\x45"), []string{"0-0 rejected decode-error"},
		},
		"endless nulls": {
			transfer(first, string(section(wire10.DescMessageAnnotations, wire10.EndMap, symbol("x-a"), []byte("\xf0\x00\x00\x00\x05\xff\xff\xff\xff\x40")))),
			[]string{"0-0 rejected link:message-size-exceeded"},
		},
		"another user": {
			transfer(first, string(section(wire10.DescProperties, wire10.EndFields, null, wire10.AppendBinary(nil, "admin\xff")))),
			[]string{"0-0 rejected unauthorized-access"},
		},
		"settled and bad": {transfer(wire10.Transfer{DeliveryID: first.DeliveryID, Settled: true}, "?"), []string{"detach decode-error"}},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, r *rig) {
				p := r.connect(10)
				p.attachSender(0, "/queues/q")
				p.write(c.sent)
				p.expect(c.want...)
				r.holds("q")
			})
		})
	}
}

func TestARefusedLinkHasNoTerminus(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		p := r.connect(10)
		a := sender(0, "/queues/none")
		a.Source = wire10.Terminus{}.As(wire10.DescSource)
		p.send(a)
		synctest.Wait()
		f, _, err := wire10.ParseFrame(p.input, frameMax)
		r.ok(err)
		r.ok(a.Decode(wire10.Encoded(f.Body)))
		if !a.Source.IsNull() || !a.Target.IsNull() {
			t.Errorf("the answer is %+v", a)
		}
		p.expect("attach", "detach not-found")
	})
}

func TestAddresses(t *testing.T) {
	for text, want := range map[string]address{
		"/queues/a%2Fb%20c+":   {key: "a/b c+"},
		"/exchanges/x":         {exchange: "x"},
		"/exchanges/x/":        {exchange: "x"},
		"/exchanges/%78/a.%23": {exchange: "x", key: "a.#"},
		"q":                    {key: "q", declares: true},
		"/queue/a%2Fb%20":      {key: "a/b%20", declares: true},
		"/queue":               {bySubject: true},
		"/amq/queue/q":         {key: "q"},
		"/topic/a.*":           {exchange: "amq.topic", key: "a.*"},
		"/exchange/x":          {exchange: "x", bySubject: true},
		"/exchange/x/k":        {exchange: "x", key: "k"},
	} {
		if got, err := parseAddress(text, false); got != want || err != nil {
			t.Errorf("%s is %+v, %v", text, got, err)
		}
	}
	if got, _ := parseAddress("a/b", true); got != (address{exchange: "amq.topic", key: "a/b", topic: true}) {
		t.Errorf("a topic is %+v", got)
	}
	for _, text := range []string{
		"", "/", "a/b", "/queues/", "/queues/%", "/queues/%ff", "/exchanges/", "/exchanges//k", "/exchanges/amq.default/q", "/exchanges/x/a/b",
		"/topic/", "/topic/a/b", "/exchange//k", "/amq/queue/", "/other/q", "/queues/" + string(make([]byte, 256)),
	} {
		if got, err := parseAddress(text, false); err == nil {
			t.Errorf("%q is taken for %+v", text, got)
		}
	}
}
