package amqp10

import (
	"encoding/binary"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/tool/check"
	"github.com/settmq/settmq/internal/wire10"
)

func pairLink(a wire10.Attach) wire10.Attach {
	a.Name, a.Properties = "pair", wire10.Encoded(section(0, wire10.EndMap, symbol("paired"), wire10.AppendBool(nil, true))).Undescribed()
	return a
}

func (p *peer) manage(method, target string, body ...[]byte) withPayload {
	properties := section(wire10.DescProperties, wire10.EndFields, text("id"), null, text(target), text(method))
	t := p.transfer(5, append(properties, section(wire10.DescValue, wire10.EndMap, body...)...))
	t.Settled = true
	return t
}

func TestRepliesWaitForCredit(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		p := r.connect(100)
		p.send(pairLink(sender(5, managementAddress)), pairLink(receiver(6, managementAddress)))
		p.expect("attach", "flow count 0 credit 4096", "attach")
		p.send(p.manage("PUT", "/queues/new"), p.manage("GET", "/queues/none"), p.manage("GET", "/nothing"), p.credit(6, 0, 2))
		p.expect("reply 201", "reply 404")
		p.send(draining(p.credit(6, 2, 5)))
		p.expect("reply 400", "flow count 7 credit 0 available 0 drain")
		r.crash().holds("new")
	})
}

// conversations returns frames that use every feature, each behind its length.
func conversations() (all [][]byte) {
	var p peer
	filtered := receiver(2, "")
	filter := section(wire10.DescPropertiesFilter, wire10.EndMap, symbol("subject"), text("&p:a"))
	filtered.Source = wire10.Terminus{
		Dynamic: true, Filter: wire10.Encoded(section(0, wire10.EndMap, symbol("f"), filter)).Undescribed(),
	}.As(wire10.DescSource)
	links := []wire10.Performative{sender(0, "q"), receiver(1, "/queues/q"), p.transfer(0, durable("a")), p.transfer(0, oddBare), p.credit(1, 0, 9)}
	for _, rest := range [][]wire10.Performative{
		{settle(0, 0, wire10.Released), settle(1, 2, modified(false, symbol("x-a"), text("b"))), draining(p.credit(1, 2, 3)), wire10.Detach{Handle: 1}, wire10.End{}},
		{toCoordinatorLink, p.declaration(), p.post(1, 0, durable("b")), retire(1, 0, false), p.discharge(1, false), p.declaration(), retire(2, 1, true)},
		{filtered, sender(3, ""), receiver(4, "/topic/a"), p.transfer(3, section(wire10.DescProperties, wire10.EndFields, null, null, text("/topic/a"))), p.window(0)},
		{withPayload{wire10.Transfer{DeliveryID: message.Some[uint32](7), More: true}, durable("c")}, wire10.Transfer{Aborted: true}, wire10.Close{}},
		{
			pairLink(sender(5, managementAddress)), pairLink(receiver(6, managementAddress)), p.credit(6, 0, 9), p.manage("PUT", "/exchanges/x"),
			p.manage("POST", "/bindings", text("source"), text("x"), text("destination_queue"), text("q")), p.manage("GET", "/bindings?src=x&dstq=q&key="),
			p.manage("DELETE", "/bindings/src=x;dstq=q;key=;args="), p.manage("DELETE", "/queues/q"),
		},
	} {
		var b []byte
		for _, performative := range slices.Concat(links, rest) {
			body := performative.Append(nil)
			b = append(binary.AppendUvarint(b, uint64(len(body))), body...)
		}
		all = append(all, b)
	}
	return all
}

// FuzzConnection plays any frames to a broker. It must answer in well-formed frames, let go of
// all that the connection held, and have stored nothing unsound.
func FuzzConnection(f *testing.F) {
	for i, b := range conversations() {
		f.Add(b, i == 0)
		f.Add(b, false)
	}
	f.Fuzz(func(t *testing.T, input []byte, alarmed bool) {
		inBubble(t, func(t *testing.T, r *rig) {
			var out []byte
			for len(input) > 0 {
				size, n := binary.Uvarint(input)
				input = input[max(n, 1):]
				size = min(size, uint64(len(input)))
				b, mark := wire10.StartFrame(out, wire10.FrameAMQP, 0)
				out, input = wire10.EndFrame(append(b, input[:size]...), mark, 0), input[size:]
			}
			p := r.connect(3)
			if alarmed {
				r.registry.SetAlarm("disk", "low")
			}
			go func() { _, _ = p.socket.Write(out) }() // the broker may stop reading
			synctest.Wait()
			r.registry.SetAlarm("disk", "")
			p.take()
			r.server.Drop()
			for _, q := range r.registry.VHost(testVHost).Queues() {
				if s := q.Stats(); s.Unacked != 0 || s.Consumers != 0 || q.Owner != 0 {
					t.Fatalf("queue %q is still held: %+v", q.Name, s)
				}
			}
			r.ok(r.registry.Env.Committer.Flush())
			if report, err := check.Store(r.store.Clone()); err != nil || len(report.Findings) > 0 {
				t.Fatalf("the check finds %+v: %v", report.Findings, err)
			}
		})
	})
}
