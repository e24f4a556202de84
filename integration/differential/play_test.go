package differential

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// pace says how long brokers get to finish what a step set off. RabbitMQ
// requeues and dead-letters in the background and gives no sign of being done.
type pace struct {
	quiet time.Duration // for which the counts must agree and stand still
	limit time.Duration // after which counts that disagree are a difference
}

// Every sequence is played briskly. A difference may then be only a message
// still on its way, so it counts once it has shown at the slower paces too.
var (
	brisk    = pace{0, time.Second}
	careful  = pace{15 * time.Millisecond, 500 * time.Millisecond}
	thorough = pace{150 * time.Millisecond, 3 * time.Second}
)

// game is one playing of a sequence on two brokers.
type game struct {
	pace
	players [2]*player
	counts  map[string]int

	steps      []step // played so far, and so ending with any that differed
	transcript []string
	differs    bool
	cleanUpErr error
}

// play performs the steps, then empties every queue to compare what is left.
// It stops at the first difference.
func play(targets [2]target, steps []step, at pace) *game {
	g := &game{pace: at, players: [2]*player{newPlayer(targets[0]), newPlayer(targets[1])}}
	g.compare("connect", outcome{}, outcome{})
	for _, s := range steps {
		g.perform(s)
	}
	for _, queue := range queueNames {
		for _, s := range closeChannels(queue) {
			if g.players[0].channels[channelName(queue, s.has(second))].busy() {
				g.perform(s)
			}
		}
	}
	for !g.differs {
		i := slices.IndexFunc(queueNames, func(queue string) bool { return g.counts[queue] > 0 })
		if i < 0 {
			break
		}
		take := step{method: get, queue: queueNames[i], options: []option{autoAck}}
		if g.players[0].quorum[take.queue] { // with a single active consumer it refuses gets
			take.method, take.tag = consume, fmt.Sprint("last", len(g.steps))
		}
		g.perform(take)
		if len(g.steps) > len(steps)+200 {
			g.differs, g.transcript = true, append(g.transcript, "the queues never empty")
		}
	}
	g.cleanUpErr = errors.Join(g.players[0].cleanUp(), g.players[1].cleanUp())
	return g
}

func closeChannels(queue string) []step {
	return []step{{method: closeChannel, queue: queue}, {method: closeChannel, queue: queue, options: []option{second}}}
}

// prepareClose leaves a quorum queue's channel with the deliveries of one consumer.
// RabbitMQ would return those of several in the order of their consumer tags.
func (g *game) prepareClose(s step) {
	p := g.players[0]
	ch := p.channels[channelName(s.queue, s.has(second))]
	for !g.differs && p.quorum[s.queue] && ch.busy() && firstOfAnother(ch.unacked) >= 0 {
		s.method, s.nth = ack, firstOfAnother(ch.unacked)
		if len(ch.consumers) > 0 {
			s.method = cancel
		}
		g.perform(s)
	}
}

func (g *game) perform(s step) {
	if s.method == closeChannel {
		g.prepareClose(s)
	}
	if g.differs {
		return
	}
	g.steps = append(g.steps, s)
	a, b := g.players[0].perform(s), g.players[1].perform(s)
	g.compare(s.String(), a, b)
	if s.movesMessages() && a.seen != "skipped" {
		g.settle()
	}
}

func (g *game) compare(what string, a, b outcome) {
	if a.seen == b.seen && !g.broken() {
		g.transcript = append(g.transcript, strings.TrimSuffix(what+"  -> "+a.seen, "  -> "))
		return
	}
	g.differs = true
	g.transcript = append(g.transcript, what)
	for i, o := range []outcome{a, b} {
		p := g.players[i]
		if p.err != nil {
			o.note = p.err.Error()
		}
		g.transcript = append(g.transcript, fmt.Sprintf("  %10s: %s %s", p.name, o.seen, o.note))
	}
}

func (g *game) broken() bool { return g.players[0].err != nil || g.players[1].err != nil }

// settle waits until both brokers show the same and keep showing it.
func (g *game) settle() {
	if g.differs {
		return
	}
	// A quorum queue takes a write to disk for each move, so even at a brisk
	// pace it needs some time to show one.
	quiet := g.quiet
	if slices.Contains(slices.Collect(maps.Values(g.players[0].quorum)), true) {
		quiet += 5 * time.Millisecond
	}
	start := time.Now()
	agreed := ""
	for pause := time.Millisecond; ; {
		overdue := time.Since(start) > g.limit
		a, b := g.players[0].look(), g.players[1].look()
		switch same := a.text == b.text; {
		case g.broken() || !same && overdue:
			g.compare("ready messages/consumers", outcome{seen: a.text}, outcome{seen: b.text})
			return
		case !same:
			agreed = ""
			time.Sleep(pause)
			pause *= 2
		case a.text == agreed:
			g.counts = a.ready
			g.transcript[len(g.transcript)-1] += "  " + a.text
			g.players[0].moveOn(a)
			g.players[1].moveOn(b)
			return
		default:
			agreed = a.text
			time.Sleep(quiet)
		}
	}
}
