package history

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
)

var seeds = flag.Uint64("seeds", 6, "how many random histories to hold to their model")

// life is what the model knows of a message.
type life struct {
	entry           *blocklog.Entry
	id, correlation string
	events          []Event
	out, gone       bool
}

// model is one queue's history, with the lives in it.
type model struct {
	*fixture
	*rand.Rand
	rule     Rule
	recorder *Recorder
	all      []*life
	open     []*life
}

func (m *model) expectEvent(l *life, kind Kind) {
	l.events = append(l.events, Event{Kind: kind, At: m.clock.Now()})
	l.out, l.gone = kind == Delivered, kind == Acked
}

func (m *model) act() {
	r := m.recorder
	for range m.IntN(1 << m.IntN(9)) {
		l := &life{id: fmt.Sprint("id-", len(m.all)), correlation: fmt.Sprint("c", m.IntN(1<<m.IntN(12)))}
		size := m.IntN(100)
		if m.IntN(1000) == 0 {
			size = m.IntN(3 * bodyChunkBytes / 2)
		}
		l.entry = m.arrive(r, newMessage(l.id, l.correlation, size))
		m.expectEvent(l, Enqueued)
		m.all, m.open = append(m.all, l), append(m.open, l)
	}
	from := m.IntN(2) * m.IntN(len(m.open)+1)
	for _, l := range m.open[from:min(from+m.IntN(300), len(m.open))] {
		kind := Delivered
		if l.out {
			kind = []Kind{Acked, Acked, Acked, Requeued, Retrying}[m.IntN(5)]
		}
		m.note(r, l.entry, kind)
		m.expectEvent(l, kind)
		if kind == Retrying {
			next := r.LastSeq() + 1
			r.Note(&Event{Kind: Moved, Seq: l.entry.Seq, Next: next, At: m.clock.Now()}, l.entry, true)
			l.entry.Seq = next
		}
	}
	m.open = slices.DeleteFunc(m.open, func(l *life) bool { return l.gone })
}

// compare holds a story to its life. It is an end of that life, and all of it unless it says so.
func (m *model) compare(s *Story, l *life) {
	got := s.Events
	want := l.events[max(len(l.events)-len(got), 0):]
	same := slices.EqualFunc(got, want, func(a, b Event) bool { return a.Kind == b.Kind && a.At == b.At })
	if !same || s.Gone != l.gone || s.Incomplete != (len(got) < len(l.events)) || s.RoutingKey != "key-"+l.correlation {
		m.t.Fatalf("%s: got %+v, want the end of %+v", l.id, s, l.events)
	}
	if !s.Message.IsZero() && !bytes.Equal(s.Message.Bytes(), l.entry.Message.Bytes()) {
		m.t.Fatalf("%s has another's body", l.id)
	}
	if kept := m.rule.keepsBody(l.entry.Message); !s.Incomplete && kept == s.Message.IsZero() {
		m.t.Fatalf("%s: want a body: %v", l.id, kept)
	}
}

func (m *model) verify() {
	if m.rule.MaxBytes != defaultMaxBytes {
		m.settle() // a story whose start is dropped between two pages comes again
	}
	correlation := m.all[m.IntN(len(m.all))].correlation
	found := map[string]*Story{}
	var last clock.Time
	for _, s := range m.find(Query{Key: correlation, Count: 1 + m.IntN(200)}) {
		id := s.Key(MessageID)
		if found[id] != nil || s.Key(CorrelationID) != correlation || (!s.Incomplete && s.Events[0].At < last) {
			m.t.Fatalf("%s is found twice, out of order, or by another key", id)
		}
		found[id] = s
		if !s.Incomplete {
			last = s.Events[0].At
		}
	}
	unlimited := m.rule.MaxBytes == defaultMaxBytes
	for _, l := range m.all {
		if l.correlation != correlation {
			continue
		}
		recent := 0
		for _, e := range l.events {
			// A restart is no record of the message's own, and does not keep its story.
			if m.clock.Now().Sub(e.At) < m.rule.Age && e.Reason == "" {
				recent++
			}
		}
		switch s, lastAt := found[l.id], l.events[len(l.events)-1].At; {
		case s != nil && m.clock.Now().Sub(lastAt) >= m.rule.Age:
			m.t.Fatalf("%s is shown past its age", l.id)
		case s != nil:
			m.compare(s, l)
			if unlimited && len(s.Events) < recent {
				m.t.Fatalf("%s has %d events, and %d are within the age", l.id, len(s.Events), recent)
			}
		case unlimited && recent > 0:
			m.t.Fatalf("%s is not found: %+v", l.id, l.events)
		}
	}
}

func (m *model) restart() {
	m.flush()
	m.checkSound()
	m.fixture = m.crash()
	m.checkSound()
	m.recorder = m.fixture.open(1, m.rule)
	for _, l := range m.open {
		if l.out {
			m.expectEvent(l, Requeued)
			l.events[len(l.events)-1].Reason = ReasonRestart
		}
	}
}

func TestRandomHistoriesMatchTheirModel(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			m := &model{fixture: inMemory(t), Rand: rand.New(rand.NewPCG(seed, 0))}
			m.rule = Rule{Age: []time.Duration{time.Minute, time.Hour}[seed%2], MaxBytes: defaultMaxBytes, Bodies: seed%4 > 1}
			if seed%3 == 2 {
				m.rule.MaxBytes = 32 << 10 << m.IntN(6)
			}
			m.recorder = m.fixture.open(1, m.rule)
			for range 160 {
				m.do(m.recorder, m.act)
				if m.IntN(2) == 0 {
					m.advance(time.Duration(m.IntN(3000)) * time.Millisecond)
				}
				if m.IntN(40) == 0 {
					m.restart()
				}
				if m.IntN(12) == 0 && len(m.all) > 0 {
					m.verify()
				}
			}
			m.settle()
			m.checkSound()
			if _, size := m.stored(); size > m.rule.MaxBytes+2<<10 {
				t.Errorf("%d bytes are stored, and the limit is %d", size, m.rule.MaxBytes)
			}
			m.advance(m.rule.Age * 9 / 8)
			m.settle()
			if keys, _ := m.stored(); keys != 1 || m.Stats().Bytes != 0 {
				t.Errorf("past their age %d keys are left, which count for %d bytes; want only the state", keys, m.Stats().Bytes)
			}
		})
	}
}
