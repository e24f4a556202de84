package stomp

import (
	"crypto/rand"
	"strconv"
	"strings"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/selector"
	"github.com/settmq/settmq/internal/session"
)

// A consumer's tag is its subscription's id, or else its destination, after one of these.
const idTag, destinationTag = "T_", "Q_"

// maxTagBytes has room for the longest destination.
const maxTagBytes = 2 << 10

type ackMode uint8

const (
	ackAuto ackMode = iota
	ackCumulative
	ackIndividual
)

var ackModes = map[string]ackMode{"auto": ackAuto, "client": ackCumulative, "client-individual": ackIndividual}

type subscription struct {
	tag, queue string
	mode       ackMode
	topic      string // the key, if the destination is a topic

	// Fixed once it consumes.
	consumer *session.Consumer
	start    []byte // of each MESSAGE
	ids      []byte // how its message-ids begin
	first    uint64 // earlier deliveries were not its own

	// The reader's own.
	settled uint64 // no delivery before it waits for a cumulative ack
	stopped bool
}

func (f *frame) consumerTag() (string, error) {
	id, identified := f.get("id")
	destination, addressed := f.get("destination")
	switch {
	case identified && strings.HasPrefix(id, tempPrefix):
		return "", mistake("Invalid id", "%s 'id' may not start with %s", f.command, tempPrefix)
	case identified && len(id) > maxTagBytes:
		return "", invalidHeader("id", id, "at most "+strconv.Itoa(maxTagBytes)+" bytes")
	case identified:
		return idTag + id, nil
	case f.durable():
		return "", mistake("Missing Header", "Header 'id' is required for durable subscriptions")
	case addressed:
		return destinationTag + destination, nil
	}
	return "", mistake("Missing destination or id", "%s must include a 'destination' or 'id' header", f.command)
}

// durable reports whether a subscription is to be found again by its id.
func (f *frame) durable() bool {
	durable, _ := f.flag("durable", false)
	persistent, _ := f.flag("persistent", false)
	return durable || persistent
}

// subscriptionQueue returns the name of the queue behind a topic or an exchange.
func (f *frame) subscriptionQueue(key string) (string, error) {
	if name, named := f.get("x-queue-name"); named && (name == "" || !isName(name)) {
		return "", invalidHeader("x-queue-name", name, "UTF-8 of 1 to 255 bytes")
	} else if named {
		return name, nil
	}
	id, _ := f.get("id")
	if !f.durable() {
		id = rand.Text()
	}
	return subscriptionQueue(key, id), nil
}

func (c *conn) subscribe(f *frame) error {
	text, err := f.destination()
	if err != nil {
		return err
	}
	d, err := parseDestination(text)
	if err != nil {
		return err
	}
	sub := &subscription{queue: d.key}
	if sub.tag, err = f.consumerTag(); err != nil {
		return err
	}
	c.endCancelled()
	if c.subscriptions[sub.tag] != nil {
		return fatal("Duplicated subscription identifier", "A subscription identified by '%s' already exists.", sub.tag)
	}
	if name, given := f.get("ack"); given {
		if sub.mode, given = ackModes[name]; !given {
			return invalidHeader("ack", name, "auto, client or client-individual")
		}
	}
	var prefetch uint64
	if count, given := f.get("prefetch-count"); given {
		if prefetch, err = wholeNumber("prefetch-count", count, 31); err != nil {
			return err
		}
	}
	arguments, err := f.consumerArguments(d)
	if err != nil {
		return err
	}

	start := func() error {
		id, wanted := f.get("receipt")
		if !wanted {
			c.Session.Throttle()
			return c.consume(sub, int(prefetch), arguments, nil)
		}
		if err := c.sync(); err != nil {
			return err
		}
		return c.consume(sub, int(prefetch), arguments, appendReceipt(nil, c.version, id))
	}
	switch d.kind {
	case toQueue:
		if err := c.ensureQueue(f, d.key); err != nil {
			return err
		}
	case toTopic, toExchange:
		return c.bind(f, d, sub, arguments, start)
	}
	return start()
}

// bind gives a subscription a queue that is bound to its destination, and starts it. If that
// fails, a queue that it has made does not stay behind to fill up.
func (c *conn) bind(f *frame, d destination, sub *subscription, arguments field.Table, start func() error) error {
	declaration, err := f.declaration(d.kind)
	if err != nil {
		return err
	}
	if sub.queue, err = f.subscriptionQueue(d.key); err != nil {
		return err
	}
	if d.kind == toTopic {
		sub.topic = d.key
	}
	declaration.Name = sub.queue
	existed := c.Session.Nodes().HasQueue(sub.queue)
	if _, err := c.Session.DeclareQueue(declaration); err != nil {
		return err
	}
	// The binding selects too, or what the consumer passes over would pile up in the queue.
	binding := session.BindingDefinition{Source: d.exchange, Destination: sub.queue, Key: d.key}
	if v, selects := arguments.Get(selector.Argument); selects {
		binding.Arguments = field.Table{{Name: selector.Argument, Value: v}}
	}
	err = c.Session.Bind(binding)
	if _, shared := f.get("x-queue-name"); err == nil && existed && !shared {
		err = c.unbindOthers(binding)
	}
	if err == nil {
		err = start()
	}
	if err != nil && !existed {
		_, _ = c.Session.DeleteQueue(sub.queue, session.Condition{IfUnused: true}) // the first error is the one to tell
	}
	return err
}

// unbindOthers removes the bindings that a durable subscription has had with other selectors.
func (c *conn) unbindOthers(binding session.BindingDefinition) error {
	for _, other := range c.Session.Nodes().BindingsLike(binding) {
		_, selects := other.Arguments.Get(selector.Argument)
		if !other.Arguments.Equal(binding.Arguments) && (selects || len(other.Arguments) == 0) {
			if err := c.Session.Unbind(other); err != nil {
				return err
			}
		}
	}
	return nil
}

// consume starts a subscription. receipt, if not nil, is sent ahead of its messages.
func (c *conn) consume(sub *subscription, prefetch int, arguments field.Table, receipt []byte) error {
	sub.start = []byte("MESSAGE\n")
	if id, identified := strings.CutPrefix(sub.tag, idTag); identified {
		sub.start = appendHeader(sub.start, c.version, "subscription", id)
	}
	sub.ids = appendEscaped(nil, c.version, sub.tag+idSeparator+c.login.session+idSeparator, false)
	c.channel.SetPrefetch(prefetch)
	return c.channel.Subscribe(sub.queue, session.Subscription{Tag: sub.tag, NoAck: sub.mode == ackAuto, Arguments: arguments}, func() {
		sub.consumer, sub.first = c.channel.Consumer(sub.tag), c.channel.LastTag()+1
		sub.settled = sub.first
		if c.subscriptions == nil {
			c.subscriptions = map[string]*subscription{}
		}
		c.subscriptions[sub.tag] = sub
		c.appendFrame(receipt)
	})
}

// consumerArguments returns those of basic.consume that a SUBSCRIBE has as headers.
func (f *frame) consumerArguments(d destination) (arguments field.Table, err error) {
	for _, h := range f.headers {
		v := field.String(h.value)
		switch h.name {
		case "x-stream-group":
		case "x-message-group-header":
			if d.kind != toExistingQueue { // it is the argument of the queue that is declared
				continue
			}
		case "selector", selector.Argument:
			if strings.TrimSpace(h.value) == "" {
				continue
			}
			if _, twice := arguments.Get(selector.Argument); twice {
				return nil, fatal("Invalid selector", "give either 'selector' or '%s'", selector.Argument)
			}
			if d.exchange == "" && d.key == session.ReplyTo {
				return nil, fatal("Invalid selector", "direct replies cannot be selected")
			}
			if _, err := selector.Parse(h.value); err != nil {
				return nil, fatal("Invalid selector", "%v", err)
			}
			h.name = selector.Argument
		case "x-priority":
			n, parseErr := strconv.ParseInt(strings.TrimSpace(h.value), 10, 64)
			if v = field.Int(n); parseErr != nil {
				err = invalidHeader(h.name, h.value, "a whole number")
			}
		case "x-stream-match-unfiltered":
			var on bool
			on, err = f.flag(h.name, false)
			v = field.Bool(on)
		case "x-stream-filter":
			var values []field.Value
			for value := range strings.SplitSeq(h.value, ",") {
				values = append(values, field.String(value))
			}
			v = field.Array(values...)
		case "x-stream-offset":
			var n uint64
			if offset, found := strings.CutPrefix(h.value, "offset="); found {
				n, err = wholeNumber(h.name, offset, 63)
				v = field.Int(int64(n))
			} else if seconds, found := strings.CutPrefix(h.value, "timestamp="); found {
				n, err = wholeNumber(h.name, seconds, 63)
				v = field.Timestamp(n)
			}
		default:
			continue
		}
		if err != nil {
			return nil, err
		}
		arguments = append(arguments, field.Field{Name: h.name, Value: v})
	}
	return arguments, nil
}

// unsubscribe returns what the subscription has not acknowledged to its queue, since the
// client can no longer name it.
func (c *conn) unsubscribe(f *frame) error {
	tag, err := f.consumerTag()
	if err != nil {
		return err
	}
	sub := c.subscriptions[tag]
	if sub == nil {
		return mistake("No subscription found", "UNSUBSCRIBE must refer to an existing subscription, and %s is none", quoted(tag[len(idTag):]))
	}
	if sub.topic != "" && f.durable() {
		// It is still found if the delete has to be tried again.
		c.stop(sub)
		if _, err := c.Session.DeleteQueue(sub.queue, session.Condition{}); err != nil {
			return err
		}
	}
	c.end(sub)
	return nil
}

func (c *conn) stop(sub *subscription) {
	if !sub.stopped {
		sub.stopped = true
		c.channel.Unsubscribe(sub.consumer)
	}
}

func (c *conn) end(sub *subscription) {
	if c.subscriptions[sub.tag] != sub {
		return
	}
	c.stop(sub)
	c.Mu.Lock()
	defer c.Mu.Unlock()
	delete(c.subscriptions, sub.tag)
}

// endCancelled ends the subscriptions whose client has been told that their queue is gone.
func (c *conn) endCancelled() {
	c.Mu.Lock()
	cancelled := c.cancelled
	c.cancelled = nil
	c.Mu.Unlock()
	for _, sub := range cancelled {
		c.end(sub)
	}
}
