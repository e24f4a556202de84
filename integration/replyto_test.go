package integration

import "testing"

const directReplyTo = "amq.rabbitmq.reply-to"

// request publishes to q asking for a direct reply, and returns the address that
// the server finds in the request.
func request(requester, server *client, q string) string {
	server.t.Helper()
	requester.send("", q, msg{ReplyTo: directReplyTo, Body: []byte("request")})
	address := server.holds(q, "request")[0].ReplyTo
	server.matches("reply_to", address, `^amq\.rabbitmq\.reply-to\.g1h2[A-Za-z0-9+/]+=*\.[A-Za-z0-9+/]{22}==$`)
	return address
}

func TestDirectReplyTo(t *testing.T) {
	eachQueueType(t, func(server *client) {
		q, one := server.queue(nil), server.connect()
		two := one.channel()
		first, second := one.consume(directReplyTo, autoAck, nil), two.consume(directReplyTo, autoAck, nil)
		toOne, toTwo := request(one, server, q), request(two, server, q)

		server.send("", toTwo, server.fullMessage())
		server.equal("routed", server.routed("", toOne, nil), true)
		server.publish("", toOne, "more")
		d := second.next()
		server.equal("reply", content(d), server.fullMessage())
		server.cameThrough(d, "", toTwo)
		first.gets("routed more")
		second.cancel()
	})
}

func TestDirectReplyAddressLivesWithItsConsumer(t *testing.T) {
	server := start(t)
	q, requester := server.queue(nil), server.connect()
	server.counts(directReplyTo, 0, 1)
	s := requester.consume(directReplyTo, autoAck, nil)
	address := request(requester, server, q)
	server.counts(address, 0, 1)

	s.cancel()
	server.queueGone(address)
	s = requester.consume(directReplyTo, autoAck, nil)
	server.publish("", address, "stale")
	address = request(requester, server, q)
	server.publish("", address, "fresh")
	s.gets("fresh")

	server.must(requester.conn.Close())
	server.queueGone(address)
	server.equal("an undeliverable reply is not returned", server.routed("", address, nil), true)
}

func TestDirectReplyToMisuse(t *testing.T) {
	c := start(t)
	q := c.queue(nil)
	c.refused(c.tryConsume(directReplyTo, "", 0, nil), 406, "reply consumer cannot acknowledge")
	c.channel().consume(directReplyTo, autoAck, nil)
	c.refused(c.Publish("", q, false, false, msg{ReplyTo: directReplyTo}), 406, "fast reply consumer does not exist")
	c.consume(directReplyTo, autoAck, nil)
	c.refused(c.tryConsume(directReplyTo, "", autoAck, nil), 406, "reply consumer already set")
	c.refused(c.tryGet(directReplyTo), 404, "no "+c.theQueue(directReplyTo))
	c.holds(q, "")
}
