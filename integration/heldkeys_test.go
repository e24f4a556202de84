package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func holding(args table) table { return byOrder(with(args, table{"x-message-group-hold": true})) }

type heldKey struct {
	ID          int
	Key, Reason string
	MessageID   string `json:"message_id"`
}

// heldKeys waits until the queue holds the listed keys.
func (c *client) heldKeys(q, want string) (held []heldKey) {
	c.t.Helper()
	c.eventually(func() error {
		c.api(http.MethodGet, queuePath(q)+"/held-keys", nil, http.StatusOK, &held)
		var keys []string
		for _, k := range held {
			keys = append(keys, k.Key)
		}
		if got := strings.Join(keys, " "); got != want {
			return fmt.Errorf("the held keys are %q, want %q", got, want)
		}
		return nil
	})
	return held
}

func (c *client) replayAll(dead string, want int) {
	c.t.Helper()
	var answer struct{ Replayed int }
	c.api(http.MethodPost, queuePath(dead)+"/replay", object{"all": true}, http.StatusOK, &answer)
	c.equal("replayed", answer.Replayed, want)
}

func (c *client) letGo(q string, choice object, status int) {
	c.t.Helper()
	c.api(http.MethodPost, queuePath(q)+"/held-keys/release", choice, status, nil)
}

func TestAKeyIsHeldUntilItsDeadLetterIsReplayed(t *testing.T) {
	ours(t, needsOrder)
	eachQueueType(t, func(c *client) {
		q, dead := c.deadLettering(holding(table{"x-delivery-limit": 1, "x-delayed-retry-type": "all", "x-delayed-retry-min": ticks(1)}))
		paid := keyed("a1")
		paid.MessageId = "paid"
		c.send("", q, paid)
		c.fillKeyed(q, "a2 b1 a3")
		out := c.takeOnly(q, "a1 b1")
		c.must(out[1].Ack(false))
		c.must(out[0].Reject(true))
		c.shows(queuePath(q), object{"messages_retrying": 1})
		c.pass(2)
		c.must(c.takeOnly(q, "a1*")[0].Reject(true))
		held := c.heldKeys(q, "a")[0]
		c.equal("the cause", held.Reason+" "+held.MessageID, "delivery_limit paid")
		c.shows(queuePath(q), object{"held_keys": 1, "messages_ready": 2})

		c.restart()
		c.fillKeyed(q, "b2 a4")
		c.holds(q, "b2")
		c.replayAll(dead, 1)
		c.heldKeys(q, "")
		c.restart()
		c.holds(q, "a1* a2* a3* a4*")
	})
}

func TestAnOperatorLetsHeldKeysGo(t *testing.T) {
	ours(t, needsOrder)
	c := start(t)
	q, dead := c.deadLettering(holding(nil))
	c.fillKeyed(q, "a1 b1 c1 d1 a2 b2 c2 d2")
	worker := c.consume(q, 0, nil)
	c.must(worker.gets("a1 b1 c1 d1")[3].Nack(true, false))
	held := c.heldKeys(q, "a b c d")
	for _, bad := range []object{{}, {"all": false}, {"key": "a", "all": true}, {"id": -1}} {
		c.letGo(q, bad, http.StatusBadRequest)
	}
	c.letGo(q, object{"key": "z"}, http.StatusNotFound)
	c.letGo(q, object{"key": "b"}, http.StatusOK)
	second := worker.gets("b2")[0]
	c.letGo(q, object{"id": held[0].ID}, http.StatusOK)
	worker.acks("a2")
	c.letGo(q, object{"all": true}, http.StatusOK)
	worker.acks("c2 d2")

	// Only the dead letter that the key is held for goes ahead.
	c.fillKeyed(q, "b3")
	c.must(second.Reject(false))
	c.heldKeys(q, "b")
	worker.cancel()
	c.replayAll(dead, 5)
	got := map[byte]string{}
	for range 6 {
		d := c.get(q, autoAck)
		got[d.Body[0]] += string(d.Body)
	}
	c.equal("the order of b", got['b'], "b2b3b1")
}

func TestTheAwaitedDeadLetterGetsIntoAFullQueue(t *testing.T) {
	ours(t, needsOrder)
	c := start(t)
	q, dead := c.deadLettering(holding(table{"x-max-length": 2, "x-overflow": "reject-publish"}))
	c.fillKeyed(q, "a1")
	c.must(c.takeOnly(q, "a1")[0].Reject(false))
	c.fillKeyed(q, "a2 a3")
	c.heldKeys(q, "a")
	c.replayAll(dead, 1)
	c.holds(q, "a1* a2 a3")
}

func TestADeadLetterThatComesBackByItselfGoesFirst(t *testing.T) {
	ours(t, needsOrder)
	for _, wait := range []int{0, 1} {
		run(t, fmt.Sprint("wait=", wait), func(c *client) {
			q, waiting := c.own(c.name()), c.own(c.name())
			c.must(c.declareQueue(waiting, durable, deadLetterTo(q, table{"x-message-ttl": ticks(wait)})))
			c.must(c.declareQueue(q, durable, deadLetterTo(waiting, holding(table{"x-max-length": 1, "x-overflow": "reject-publish"}))))
			c.fillKeyed(q, "a1")
			first := c.takeOnly(q, "a1")[0]
			c.fillKeyed(q, "a2")
			c.must(first.Reject(false))
			c.sync()
			c.pass(2)
			c.holds(q, "a1* a2")
		})
	}
}

func TestAKeyIsHeldWithoutADeadLetterExchangeAndInATransaction(t *testing.T) {
	ours(t, needsOrder)
	c := start(t)
	bare := c.queue(holding(nil))
	q, _ := c.deadLettering(holding(nil))
	tx := c.plainChannel()
	tx.must(tx.Tx())
	for _, name := range []string{bare, q} {
		c.fillKeyed(name, "a1 a2")
		tx.must(tx.takeOnly(name, "a1")[0].Reject(false))
		tx.must(tx.TxCommit())
		c.heldKeys(name, "a")
		c.holds(name, "")
	}
}

func TestAMessageThatIsResentFromHistoryEndsItsHold(t *testing.T) {
	ours(t, needsOrder)
	c := start(t)
	q := c.queue(holding(recording(table{"x-history-bodies": true, "x-max-length": 2, "x-overflow": "reject-publish"})))
	paid := keyed("a1")
	paid.MessageId = "paid"
	c.send("", q, paid)
	c.must(c.takeOnly(q, "a1")[0].Reject(false))
	seq := c.tells("paid", "enqueued delivered rejected dropped:rejected")[0].Seq
	c.fillKeyed(q, "a2")
	c.send("", q, paid) // a publisher's copy is a new message
	c.heldKeys(q, "a")
	c.api(http.MethodPost, "history/%2F/resend", object{"queue": q, "seq": seq}, http.StatusOK, nil)
	c.heldKeys(q, "")
	c.holds(q, "a1* a2 a1")
}

func TestAMessageThatExpiresHoldsNoKey(t *testing.T) {
	ours(t, needsOrder)
	c := start(t)
	q, dead := c.deadLettering(holding(nil))
	late := keyed("a1")
	late.Expiration = expiration(1)
	c.send("", q, late)
	c.fillKeyed(q, "a2")
	first := c.takeOnly(q, "a1")[0]
	c.pass(2)
	c.must(first.Nack(false, true))
	c.holds(q, "a2")
	c.holds(dead, "a1")
}

func TestHoldingByPolicy(t *testing.T) {
	ours(t, needsOrder)
	c := start(t)
	q, _ := c.deadLettering(byOrder(nil))
	c.setPolicy(q, object{"message-group-hold": true})
	c.fillKeyed(q, "a1 a2")
	c.must(c.takeOnly(q, "a1")[0].Reject(false))
	c.heldKeys(q, "a")
	c.restart()
	c.heldKeys(q, "a")
	c.clearPolicy(q)
	c.heldKeys(q, "")
	c.equal("the next", string(c.get(q, autoAck).Body), "a2")

	name := c.own(c.name())
	c.refused(c.declareQueue(name, durable, table{"x-message-group-hold": true}), 406,
		fmt.Sprintf(`invalid arg 'x-message-group-hold' for %s: "it needs x-message-group-header"`, c.theQueue(name)))
}
