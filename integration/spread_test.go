package integration

import "testing"

func TestRandomExchangesPickOneQueue(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"x-random", "x-local-random"} {
		run(t, kind, func(c *client) {
			x := c.exchange(kind, nil)
			c.equal("routed with no binding", c.routed(x, "", nil), false)
			queues := []string{c.bound(x, "", nil), c.bound(x, "", nil), c.bound(x, "", nil)}
			sameKey := func(int) (string, msg) { return "key", msg{} }
			shares := tally(c.spread(x, queues, 600, sameKey))
			for i := range queues {
				if shares[i] < 120 {
					c.t.Fatalf("the queues got %v of 600 messages", shares)
				}
			}
			c.deleteQueue(queues[0])
			c.spread(x, queues[1:], 50, sameKey)
		})
	}
}

func TestLocalRandomExchangeTakesOnlyClassicQueuesAndNoKey(t *testing.T) {
	c := start(t)
	x := c.exchange("x-local-random", nil)
	c.refused(c.QueueBind(c.queue(nil), "k", x, false, nil), 406, "Non empty binding 'k' key not permitted")
	c.refused(c.QueueBind(c.queue(quorum(nil)), "", x, false, nil), 406, "Queue type rabbit_quorum_queue not valid for this exchange type")
	c.refused(c.ExchangeBind("amq.direct", "", x, false, nil), 406, "Destination not found")
}

func TestModulusHashSendsAKeyWhereRabbitMQDoes(t *testing.T) {
	c := start(t)
	x := c.exchange("x-modulus-hash", nil)
	queues := []string{c.bound(x, "", nil), c.bound(x, "", nil), c.bound(x, "", nil), c.bound(x, "", nil)}
	keys := []string{"", "a", "exactly12byt", "eleven.byte", "a key of more than twenty-four bytes", "b", "c", "d"}
	places := c.spread(x, queues, len(keys), func(i int) (string, msg) { return keys[i], msg{} })
	c.equal("queues", places, []int{1, 2, 3, 2, 1, 2, 2, 3})
}
