package integration

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"
)

const needsGroups = "RabbitMQ has no consumer groups"

func streamOf(args table) table { return with(args, table{"x-queue-type": "stream"}) }

func (c *client) stream(args table) string {
	c.t.Helper()
	return c.queueWith(durable, streamOf(args))
}

func at(offset any) table { return table{"x-stream-offset": offset} }

func inGroup(name string, args table) table { return with(args, table{"x-stream-group": name}) }

// reader consumes from a stream on a channel of its own.
func (c *client) reader(q string, prefetch int, args table) *consumer {
	c.t.Helper()
	own := c.channel()
	own.prefetch(prefetch)
	return own.consume(q, 0, args)
}

// acks waits for the listed deliveries, and acknowledges each.
func (s *consumer) acks(want string) *consumer {
	s.c.t.Helper()
	for word := range strings.FieldsSeq(want) {
		s.c.must(s.gets(word)[0].Ack(false))
	}
	s.c.sync()
	return s
}

func TestStreamIsReadAgainAndAgain(t *testing.T) {
	c := start(t)
	q := c.stream(nil)
	large := strings.Repeat("x", 300<<10)
	c.send("", q, headed("a", table{"mine": "kept"}))
	c.send("", q, transient("b"))
	c.fill(q, large+" d")
	for range 2 {
		reader := c.reader(q, 10, at("first"))
		got := reader.gets("a b " + large + " d")
		c.equal("headers", got[0].Headers, table{"mine": "kept", "x-stream-offset": int64(0)})
		for i, d := range got {
			c.equal("offset", d.Headers["x-stream-offset"], int64(i))
			c.must(d.Ack(false))
		}
		reader.cancel()
	}
	c.ready(q, 4)
}

func TestStreamOffsets(t *testing.T) {
	c := start(t)
	q := c.stream(nil)
	c.fill(q, "a b c")
	readers := map[*consumer]string{c.reader(q, 10, nil): "d e"}
	for offset, want := range map[any]string{
		"first": "a b c d e", "last": "c d e", "next": "d e", 1: "b c d e", int8(2): "c d e", int64(4): "e", -1: "a b c d e",
		"1h": "a b c d e", time.Now().Add(-time.Hour): "a b c d e", time.Now().Add(time.Hour): "d e",
	} {
		readers[c.reader(q, 10, at(offset))] = want
	}
	c.fill(q, "d e")
	for reader, want := range readers {
		reader.acks(want).cancel()
	}
}

func TestStreamOffsetByTime(t *testing.T) {
	ours(t, needsRestart)
	c := start(t)
	q := c.stream(nil)
	for _, body := range []string{"a", "b", "c"} {
		c.fill(q, body)
		c.advance(time.Hour)
	}
	c.restart()
	c.reader(q, 10, at("150m")).acks("b c").cancel()
	c.reader(q, 10, at(time.Now().Add(90*time.Minute))).acks("c").cancel()
}

func TestStreamSettlingOnlyMakesRoom(t *testing.T) {
	c := start(t)
	q := c.stream(nil)
	c.fill(q, "a b c d e")
	reader := c.reader(q, 1, at("first"))
	c.must(reader.gets("a")[0].Nack(false, true))
	c.must(reader.gets("b")[0].Reject(false))
	reader.gets("c")
	c.must(reader.c.basicRecover(true))
	last := reader.gets("d")[0]
	reader.cancel()
	c.must(last.Ack(false))
	reader.c.sync()
}

func TestStreamFilter(t *testing.T) {
	c := start(t)
	q := c.stream(nil)
	for _, region := range []string{"eu", "us", "", "asia"} {
		if region == "" {
			c.fill(q, "none")
		} else {
			c.send("", q, headed(region, table{"x-stream-filter-value": region}))
		}
	}
	c.send("", q, headed("empty", table{"x-stream-filter-value": ""}))
	c.send("", q, headed("eu", table{"x-stream-filter-value": "eu"}))
	for want, args := range map[string]table{
		"eu eu":                    {"x-stream-filter": "eu"},
		"eu us eu":                 {"x-stream-filter": []any{"eu", "us"}},
		"eu none empty eu":         {"x-stream-filter": "eu", "x-stream-match-unfiltered": true},
		"eu us none asia empty eu": {"x-stream-match-unfiltered": false},
	} {
		c.reader(q, 1, with(args, at("first"))).acks(want).cancel()
	}
}

func TestStreamFilterPassesOverWhatIsNoText(t *testing.T) {
	c := start(t)
	q := c.stream(nil)
	c.send("", q, headed("eu", table{"x-stream-filter-value": "eu"}))
	for _, args := range []table{
		{"x-stream-filter": nil}, {"x-stream-filter": 7}, {"x-stream-filter": []any{7, "eu"}},
		{"x-stream-filter": "eu", "x-stream-match-unfiltered": "yes"},
	} {
		c.reader(q, 1, with(args, at("first"))).gets("eu")
	}
}

func TestLongStreamIsReadFromAnywhere(t *testing.T) {
	c := start(t)
	q := c.stream(nil)
	const n = 6000
	body := func(i int) string { return fmt.Sprintf("%01000d", i) }
	c.flood("", q, n, func(i int) msg { return headed(body(i), table{"x-stream-filter-value": strconv.Itoa(i)}) })
	if !external() {
		c.restart()
	}
	for _, from := range []int{0, 4321} {
		reader := c.reader(q, n, at(from))
		for i := from; i < n; i++ {
			c.equal("offset", reader.gets(body(i))[0].Headers["x-stream-offset"], int64(i))
		}
		reader.cancel()
	}
	if !external() { // RabbitMQ filters whole chunks, and lets other messages through
		c.reader(q, 1, table{"x-stream-offset": "first", "x-stream-filter": strconv.Itoa(n - 1)}).gets(body(n - 1))
	}
}

func TestStreamRefusals(t *testing.T) {
	c := start(t)
	for name, v := range (table{"x-message-ttl": 1, "x-max-length": 1, "x-dead-letter-exchange": "x", "x-max-priority": 1, "x-single-active-consumer": true}) {
		q := c.name()
		c.refused(c.declareQueue(q, durable, streamOf(table{name: v})), 406, fmt.Sprintf("invalid arg '%s' for %s of queue type rabbit_stream_queue", name, c.theQueue(q)))
	}
	for _, age := range []any{"7x", "0s", "1.5h", 7} {
		c.refusesArguments("x-max-age", streamOf(table{"x-max-age": age}))
	}
	c.refusesArguments("x-max-age", table{"x-max-age": "1h"})
	for f, property := range map[flags]string{0: "non-durable", durable | autoDelete: "auto-delete", durable | exclusive: "exclusive-owner"} {
		q := c.name()
		c.refused(c.declareQueue(q, f, streamOf(nil)), 406, fmt.Sprintf("invalid property '%s' for %s", property, c.theQueue(q)))
	}

	q := c.stream(nil)
	_, _, err := c.Get(q, false)
	c.refused(err, 540, "basic.get not supported by stream queues "+c.theQueue(q))
	c.refused(errOf(c.QueuePurge(q, false)), 540, "queue.purge not supported by stream queues "+c.theQueue(q))
	for _, f := range []flags{0, autoAck} {
		c.refused(c.tryConsume(q, "t", f, nil), 406, "consumer prefetch count is not set for stream "+c.theQueue(q))
	}
	c.prefetch(1)
	c.refused(c.tryConsume(q, "t", autoAck, nil), 540, "automatic acknowledgement not supported by stream "+c.theQueue(q))
	c.prefetch(1)
	c.must(c.Qos(1, 0, true))
	c.refused(c.tryConsume(q, "t", 0, nil), 540, c.theQueue(q)+" does not support global qos")
	for name, v := range (table{"x-stream-offset": "0s", "x-priority": 1}) {
		c.prefetch(1)
		c.refused(c.tryConsume(q, "t", 0, table{name: v}), 406, fmt.Sprintf("invalid arg '%s' for %s…", name, c.theQueue(q)))
	}
	q = c.queue(nil)
	c.refused(c.tryConsume(q, "t", 0, at("first")), 406, "invalid arg 'x-stream-offset' for "+c.theQueue(q)+" of queue type rabbit_classic_queue")
}

func TestStreamRefusalsOfItsOwn(t *testing.T) {
	ours(t, "RabbitMQ ignores these, or fails with an internal error")
	c := start(t)
	q := c.stream(nil)
	c.fill(q, "a")
	c.reader(q, 1, inGroup("g", table{"x-stream-filter": "eu"}))
	for name, values := range map[string][]any{
		"x-stream-offset": {"nonsense", 1.5}, "x-stream-filter": {[]any{3}, []any{}}, "x-stream-group": {"", 1},
	} {
		for _, v := range values {
			c.prefetch(1)
			c.refused(c.tryConsume(q, "t", 0, table{name: v}), 406, "invalid arg '"+name+"' …")
		}
	}
	c.prefetch(1)
	c.refused(c.tryConsume(q, "t", 0, inGroup("g", nil)), 406, "inequivalent arg 'x-stream-filter' …")
	c.refused(c.tryConsume(c.queue(nil), "t", 0, inGroup("g", nil)), 406, "invalid arg 'x-stream-group' …")
	c.refused(errOf(c.QueueDelete(q, true, false, false)), 406, c.theQueue(q)+" in use")
	c.refused(errOf(c.QueueDelete(q, false, true, false)), 406, c.theQueue(q)+" not empty")
}

func TestDeletingAStreamCancelsItsReaders(t *testing.T) {
	c := start(t)
	q := c.stream(nil)
	c.fill(q, "a")
	reader := c.reader(q, 1, at("first")).acks("a")
	c.deleteQueue(q)
	_, open := await(t, "the consumer's end", reader.deliveries)
	c.equal("open", open, false)
}

func TestStreamRetention(t *testing.T) {
	ours(t, "RabbitMQ drops only whole segments")
	c := start(t)
	q := c.stream(table{"x-max-age": "1h", "x-max-length-bytes": 3})
	c.fill(q, "a b c")
	c.advance(40 * time.Minute)
	c.fill(q, "d")
	c.reader(q, 10, at(0)).acks("b c d").cancel()
	c.restart()
	c.advance(40 * time.Minute)
	c.shows(queuePath(q), object{"type": "stream", "first_offset": 3, "next_offset": 4})
	c.advance(40 * time.Minute)
	c.ready(q, 0)

	// An offset is never given twice, not even that of a message that nobody waited for.
	light := c.plainChannel()
	light.fill(q, "e")
	light.advance(2 * time.Hour)
	c.restart()
	c.fill(q, "f g")
	c.setPolicy(q, object{"max-length-bytes": 1})
	c.equal("offset", c.reader(q, 10, at("first")).gets("g")[0].Headers["x-stream-offset"], int64(6))
}

func TestDeduplicatingStreamHasNoGaps(t *testing.T) {
	ours(t, needsDedup)
	c := start(t)
	q := c.stream(deduplicating(nil))
	c.fillUnique(q, "a1 a2 b1")
	c.restart()
	c.fillUnique(q, "b2 c1")
	for i, d := range c.reader(q, 10, at("first")).gets("a1 b1 c1") {
		c.equal("offset", d.Headers["x-stream-offset"], int64(i))
	}
	c.shows(queuePath(q), object{"first_offset": 0, "next_offset": 3})
}

type group struct {
	Name                            string
	Offset, Lag, Consumers, Unacked int
}

func (c *client) groups(q string, want ...group) {
	c.t.Helper()
	c.eventually(func() error {
		var got []group
		c.api("GET", queuePath(q)+"/groups", nil, 200, &got)
		if fmt.Sprint(got) != fmt.Sprint(want) {
			return fmt.Errorf("groups are %+v, want %+v", got, want)
		}
		return nil
	})
}

func (c *client) rewind(q, group string, offset any) {
	c.t.Helper()
	c.api("POST", queuePath(q)+"/groups/"+group+"/rewind", object{"offset": offset}, 204, nil)
}

func TestGroupSharesMessagesAndEachGroupSeesAll(t *testing.T) {
	ours(t, needsGroups)
	c := start(t)
	q := c.stream(nil)
	c.fill(q, "a b c d")
	one := c.reader(q, 1, inGroup("billing", nil))
	one.gets("a")
	two := c.reader(q, 1, inGroup("billing", at("first"))) // the group has a position already
	b := two.gets("b")[0]
	c.reader(q, 1, inGroup("audit", nil)).acks("a b c d")
	c.groups(q, group{"audit", 4, 0, 1, 0}, group{"billing", 2, 4, 2, 2})
	var shown struct {
		Consumers int
		Details   []object `json:"consumer_details"`
	}
	c.api("GET", queuePath(q), nil, 200, &shown)
	c.equal("consumers", []int{shown.Consumers, len(shown.Details)}, []int{3, 3})

	c.must(one.c.Close())
	c.must(b.Nack(false, true))
	two.acks("a* b*")
	c.must(two.gets("c")[0].Reject(false))
	two.acks("d").cancel()
	c.groups(q, group{"audit", 4, 0, 1, 0}, group{"billing", 4, 0, 0, 0})
}

func TestGroupPositionSurvivesARestart(t *testing.T) {
	ours(t, needsGroups)
	c := start(t)
	q, large := c.stream(nil), strings.Repeat("x", 1<<20)
	c.fill(q, "a "+large+" c")
	c.reader(q, 1, inGroup("late", at("next"))).cancel()
	out := c.reader(q, 3, inGroup("g", nil))
	got := out.gets("a " + large + " c")
	c.must(got[0].Ack(false))
	c.must(got[2].Ack(false))
	out.c.sync()
	c.fill(q, "d")
	out.acks("d").cancel()
	c.fill(q, "e")
	c.restart()
	c.groups(q, group{"g", 1, 2, 0, 0}, group{"late", 3, 2, 0, 0})
	c.reader(q, 1, inGroup("g", nil)).acks(large + "* e").cancel()
	c.reader(q, 1, inGroup("late", at("next"))).acks("d e").cancel()

	c.deleteQueue(q)
	c.must(c.declareQueue(q, durable, streamOf(nil)))
	c.restart()
	c.groups(q)
}

func TestGroupIsRewoundAndDeleted(t *testing.T) {
	ours(t, needsGroups)
	c := start(t)
	q := c.stream(nil)
	c.fill(q, "a b c")
	reader := c.reader(q, 1, inGroup("g", nil)).acks("a b c")
	for offset, want := range map[any]string{"first": "a b c", 1: "b c", "last": "c", "next": "", "1h": "a b c"} {
		c.rewind(q, "g", offset)
		reader.acks(want)
	}
	reader.cancel()
	c.rewind(q, "g", 1)
	c.restart()
	reader = c.reader(q, 1, inGroup("g", nil)).acks("b c")

	path := queuePath(q) + "/groups/g"
	for _, bad := range []object{{}, {"offset": "nonsense"}, {"offset": -1}, {"offset": 1.5}} {
		c.api("POST", path+"/rewind", bad, 400, nil)
	}
	c.api("DELETE", path, nil, 204, nil)
	_, open := await(t, "the consumer's end", reader.deliveries)
	c.equal("open", open, false)
	c.api("DELETE", path, nil, 404, nil)
	c.api("POST", path+"/rewind", object{"offset": 0}, 404, nil)
	c.restart()
	c.groups(q)
}

func TestGroupWithOrderRetentionAndRewind(t *testing.T) {
	ours(t, needsGroups)
	c := start(t)
	q := c.stream(byOrder(table{"x-max-length-bytes": 8}))
	c.fillKeyed(q, "a1 a2 b1 b2")
	reader := c.reader(q, 10, inGroup("g", nil))
	out := reader.gets("a1 b1")
	c.must(out[1].Ack(false))
	reader.acks("b2")
	c.fillKeyed(q, "c1 c2") // the stream drops a1 and a2, so the group never finishes them
	reader.acks("c1 c2")
	c.restart()
	reader = c.reader(q, 10, inGroup("g", nil))
	c.rewind(q, "g", 0)
	out = reader.gets("b1 c1")
	c.must(out[1].Ack(false))
	reader.acks("c2").cancel()
	c.groups(q, group{"g", 6, 2, 0, 1})
}

func TestGroupOfTenWorkersKeepsEachKeyInSequence(t *testing.T) {
	ours(t, needsGroups)
	c := start(t)
	c.keepsSequence(c.stream(nil), inGroup("g", byOrder(nil)))
}
