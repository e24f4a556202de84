package differential

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	hourMillis   = 3_600_000
	sinkExchange = "@dead"
)

var (
	queueNames    = []string{"@q0", "@q1", "@q2", "@q3"}
	exchangeNames = []string{"@x0", "@x1", "@x2"}
)

// generator makes one sequence. Each sequence has only some features turned
// on, since those few then meet far more often than if all were always mixed.
type generator struct {
	*rand.Rand
	steps               []step
	queues, exchanges   []string
	kinds               map[string]string // each exchange's latest type
	published, consumed int
	// sink is a plain queue that only dead letters reach, if there is one.
	// Without it most would be unroutable, or be left out for racing.
	sink string

	restarts, quorum, limits, deadLetters, priorities, queueTTL, messageTTL, extraKeys bool
	consumers, sharedPrefetch, singleActive, bursts, policies                          bool
}

func generate(seed uint64) []step {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), kinds: map[string]string{}}
	g.queues, g.exchanges = queueNames[:oneOf(g, 1, 2, 2, 3)], exchangeNames[:1+g.IntN(3)]
	g.restarts, g.quorum, g.limits, g.deadLetters = g.percent(25), g.percent(30), g.percent(55), g.percent(75)
	g.priorities, g.queueTTL, g.messageTTL, g.extraKeys = g.percent(40), g.percent(35), g.percent(40), g.percent(35)
	g.consumers, g.sharedPrefetch, g.singleActive = g.percent(70), g.percent(35), g.percent(25)
	g.bursts, g.policies = g.percent(50), g.percent(35)

	if g.deadLetters && g.percent(75) {
		g.sink = queueNames[3]
		g.add(step{method: declareQueue, queue: g.sink})
		g.add(step{method: declareExchange, exchange: sinkExchange, kind: "topic"})
		g.add(step{method: bindQueue, exchange: sinkExchange, queue: g.sink, key: oneOf(g, "#", "#", "#", "*", "a.#")})
	}
	for _, name := range g.exchanges {
		g.add(g.declareExchange(name))
	}
	for _, name := range g.queues {
		g.add(g.declareQueue(name))
	}
	for range 2 * len(g.queues) {
		g.add(g.bind())
	}
	for range 3 {
		g.add(g.publish())
	}
	for range 10 + g.IntN(20) {
		g.act()
	}
	return g.steps
}

func (g *generator) add(s step) {
	if longer := append(g.steps, s); !hasRace(longer) && !meetsListedDifference(longer) {
		g.steps = longer
	}
}

func (g *generator) percent(p int) bool { return g.IntN(100) < p }

func oneOf[T any](g *generator, from ...T) T { return from[g.IntN(len(from))] }

// sometimes gives s the option in p percent of calls.
func (g *generator) sometimes(s *step, o option, p int) {
	if g.percent(p) && (o != transient || !g.restarts || s.method == declareExchange) {
		s.options = append(s.options, o)
	}
}

// integer returns n in one of the widths that clients use.
func (g *generator) integer(n int) any {
	if n < 128 && g.percent(30) {
		return oneOf[any](g, int8(n), int16(n))
	}
	return oneOf[any](g, int32(n), int64(n))
}

func (g *generator) act() {
	queue, exchange := oneOf(g, g.queues...), oneOf(g, g.exchanges...)
	switch n := g.IntN(100); {
	case g.consumers && g.percent(40):
		g.actAsConsumer(queue)
	case g.policies && g.percent(12):
		g.add(g.policy(queue))
	case g.bursts && n < 15:
		g.add(g.burst())
	case n < 42:
		for range oneOf(g, 1, 1, 2, 3) {
			g.add(g.publish())
		}
	case n < 50:
		// Going round several times is what reaches delivery limits and makes
		// the counts in x-death grow.
		s := step{method: oneOf(g, nack, reject), queue: queue}
		g.sometimes(&s, requeue, 65)
		for range 2 + g.IntN(2) {
			g.add(step{method: get, queue: queue})
			g.add(s)
		}
	case n < 74:
		s := step{method: get, queue: queue}
		g.sometimes(&s, autoAck, 15)
		for range oneOf(g, 1, 1, 1, 2, 3) {
			g.add(s)
		}
		if g.percent(70) {
			g.add(g.answer(queue))
		}
	case n < 78:
		g.add(g.answer(queue))
	case n < 80:
		g.add(step{method: closeChannel, queue: queue})
	case n < 82:
		g.add(step{method: purge, queue: queue})
	case n < 86:
		g.add(g.bind())
	case n < 89:
		s := g.earlier(g.bind(), bindQueue, bindExchange)
		s.method = map[method]method{bindQueue: unbindQueue, bindExchange: unbindExchange}[s.method]
		g.add(s)
	case n < 91:
		g.add(g.earlier(g.declareQueue(queue), declareQueue, declareExchange))
	case n < 93:
		g.add(oneOf(g, g.declareQueue(queue), g.declareExchange(exchange)))
	case n < 95:
		s := step{method: deleteQueue, queue: queue}
		g.sometimes(&s, ifEmpty, 30)
		g.sometimes(&s, ifUnused, 20)
		g.add(s)
		if g.percent(75) {
			g.add(g.declareQueue(queue))
		}
	case n < 96:
		s := step{method: deleteExchange, exchange: exchange}
		g.sometimes(&s, ifUnused, 40)
		g.add(s)
		if g.percent(75) {
			g.add(g.declareExchange(exchange))
		}
	case g.restarts:
		for _, name := range g.queues {
			g.steps = append(g.steps, closeChannels(name)...)
		}
		g.add(step{method: restart})
	}
}

// earlier returns a past step with one of the methods, or else the fallback.
func (g *generator) earlier(fallback step, methods ...method) step {
	for _, i := range g.Perm(len(g.steps)) {
		if slices.Contains(methods, g.steps[i].method) {
			return g.steps[i]
		}
	}
	return fallback
}

func (g *generator) declareExchange(name string) step {
	s := step{method: declareExchange, exchange: name, kind: oneOf(g, "direct", "fanout", "topic", "headers")}
	g.kinds[name] = s.kind
	g.sometimes(&s, transient, 30)
	g.sometimes(&s, autoDelete, 15)
	g.sometimes(&s, internal, 5)
	if g.percent(25) {
		s.table = amqp.Table{"alternate-exchange": oneOf(g, exchangeNames...)}
	}
	return s
}

func (g *generator) declareQueue(name string) step {
	arguments := amqp.Table{}
	s := step{method: declareQueue, queue: name, table: arguments}
	quorum := g.quorum && g.percent(60)
	if quorum {
		arguments["x-queue-type"] = "quorum"
		g.sometimes(&s, transient, 2)
		if g.percent(70) {
			arguments["x-delivery-limit"] = g.integer(oneOf(g, -1, 0, 1, 1, 2))
		}
	} else {
		g.sometimes(&s, transient, 40)
		g.sometimes(&s, autoDelete, 5)
		if g.priorities && g.percent(60) {
			arguments["x-max-priority"] = g.integer(oneOf(g, 0, 1, 3, 5))
		}
	}
	if g.singleActive && g.percent(70) {
		arguments["x-single-active-consumer"] = true
	}
	g.addRules(arguments, quorum)
	if g.percent(2) {
		maps.Copy(arguments, oneOf(g,
			amqp.Table{"x-max-length": int32(-1)}, amqp.Table{"x-message-ttl": "5"},
			amqp.Table{"x-overflow": "sideways"}, amqp.Table{"x-expires": int32(0)},
		))
	}
	return s
}

// addRules adds the arguments that a policy can give too.
func (g *generator) addRules(arguments amqp.Table, quorum bool) {
	if g.limits && g.percent(70) {
		if g.percent(70) {
			arguments["x-max-length"] = g.integer(oneOf(g, 0, 1, 1, 2, 2, 3, 4))
		}
		if g.percent(40) {
			arguments["x-max-length-bytes"] = g.integer(g.IntN(30))
		}
		// RabbitMQ's quorum queues overshoot their limit under reject-publish.
		overflow := oneOf(g, "", "drop-head", "reject-publish", "reject-publish-dlx", "reject-publish-dlx")
		if overflow != "" && (!quorum || overflow != "reject-publish") {
			arguments["x-overflow"] = overflow
		}
	}
	if g.queueTTL && g.percent(50) {
		arguments["x-message-ttl"] = g.integer(oneOf(g, 0, 0, 2*hourMillis))
	}
	if g.deadLetters && g.percent(85) {
		queue, exchange := oneOf(g, g.queues...), oneOf(g, g.exchanges...)
		if g.sink != "" && g.percent(65) {
			queue, exchange = g.sink, sinkExchange
		}
		if g.percent(50) {
			arguments["x-dead-letter-exchange"], arguments["x-dead-letter-routing-key"] = "", queue
		} else if arguments["x-dead-letter-exchange"] = exchange; g.percent(35) {
			arguments["x-dead-letter-routing-key"] = g.key()
		}
	}
}

func (g *generator) policy(queue string) step {
	s := step{method: setPolicy, queue: queue, table: amqp.Table{}}
	if g.percent(85) {
		g.addRules(s.table, false)
	}
	if g.quorum && g.percent(40) {
		s.table["x-delivery-limit"] = oneOf(g, -1, 0, 1, 2)
	}
	g.sometimes(&s, operator, 25)
	if s.has(operator) {
		delete(s.table, "x-dead-letter-exchange")
		delete(s.table, "x-dead-letter-routing-key")
	}
	return s
}

func (g *generator) actAsConsumer(queue string) {
	var channel []option
	if g.percent(30) {
		channel = []option{second}
	}
	add := func(s step) {
		s.queue, s.options = queue, append(s.options, channel...)
		g.add(s)
	}
	limit := step{method: qos, prefetch: oneOf(g, 0, 1, 1, 1, 2, 2, 3)}
	if g.sharedPrefetch {
		g.sometimes(&limit, global, 70)
	}
	switch n := g.IntN(100); {
	case n < 35:
		if g.percent(85) {
			add(limit)
		}
		// No two have one priority, since the choice among equals is the broker's.
		g.consumed++
		priority := g.consumed + 100*g.IntN(3)
		if g.singleActive && g.quorum {
			priority = -g.consumed // RabbitMQ stalls if one that is about to take over leaves
		}
		s := step{method: consume, tag: fmt.Sprint("c", g.consumed), table: amqp.Table{"x-priority": int32(priority)}}
		g.sometimes(&s, autoAck, 15)
		g.sometimes(&s, exclusive, 5)
		add(s)
	case n < 75:
		add(g.answer(queue))
	case n < 82:
		add(limit)
	case n < 91:
		add(step{method: cancel, nth: g.IntN(3)})
	case n < 94:
		add(step{method: recoverAll})
	default:
		add(step{method: closeChannel})
	}
}

func (g *generator) burst() step {
	s := step{method: burst}
	for i := range 2 + g.IntN(5) {
		p := g.publish()
		if g.percent(50 / (1 + i/2)) {
			p.exchange, p.key, p.table = "", nowhere, nil
		}
		p.options = slices.DeleteFunc(p.options, func(o option) bool { return o == unconfirmed })
		s.publishes = append(s.publishes, p)
	}
	return s
}

func (g *generator) key() string { return oneOf(g, "a", "a", "a", "b", "a.b", "a.b", "b.a.b", "") }

func (g *generator) headers() amqp.Table {
	t := amqp.Table{}
	for _, name := range []string{"h", "i", "x-j"} {
		if g.percent(40) {
			t[name] = oneOf[any](g, "1", "1", int32(1), nil)
		}
	}
	return t
}

func (g *generator) bind() step {
	s := step{method: bindQueue, exchange: oneOf(g, g.exchanges...), queue: oneOf(g, g.queues...), key: g.key()}
	if g.percent(15) {
		s.method, s.queue, s.destination = bindExchange, "", oneOf(g, g.exchanges...)
	}
	switch g.kinds[s.exchange] {
	case "topic":
		s.key = oneOf(g, s.key, "#", "*", "a.*", "a.#", "#.b", "*.*.#", "#.a.#")
	case "headers":
		s.table = g.headers()
		if mode := oneOf(g, "", "all", "any", "any", "all-with-x", "any-with-x"); g.percent(2) {
			s.table["x-match"] = "some"
		} else if mode != "" {
			s.table["x-match"] = mode
		}
	}
	return s
}

func (g *generator) publish() step {
	g.published++
	s := step{method: publish, table: g.headers(), body: fmt.Sprint("m", g.published, strings.Repeat("_", oneOf(g, 0, 0, 3, 10)))}
	key := func() string { return oneOf(g, g.queues...) }
	if g.percent(45) {
		s.exchange, key = oneOf(g, g.exchanges...), g.key
	}
	s.key = key()
	g.sometimes(&s, transient, 40)
	g.sometimes(&s, mandatory, 40)
	g.sometimes(&s, unconfirmed, 10)
	if g.priorities {
		s.priority = oneOf[uint8](g, 0, 0, 1, 2, 4, 5, 9)
	}
	if g.messageTTL && g.percent(35) {
		s.expiration = strconv.Itoa(oneOf(g, 0, 0, hourMillis, 3*hourMillis))
	}
	for _, name := range []string{"CC", "BCC"} {
		if g.extraKeys && g.percent(35) {
			s.table[name] = []any{key(), key()}[:g.IntN(3)]
		}
	}
	return s
}

func (g *generator) answer(queue string) step {
	s := step{method: oneOf(g, ack, nack, nack, reject, reject), queue: queue, nth: g.IntN(3)}
	if s.method != reject {
		g.sometimes(&s, multiple, 35)
	}
	if s.method != ack {
		g.sometimes(&s, requeue, 50)
	}
	g.sometimes(&s, unknownTag, 2)
	return s
}
