package simulation

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
)

// starvedHalves is a run in which half messages and their checks fill the disk, and commits
// multiply them.
type starvedHalves struct {
	starved
	undecided []int
	owed      map[int]int // copies that have yet to be delivered
}

func (s *starvedHalves) publish() {
	var run []vhost.Publication
	for range 1 + s.IntN(60) {
		s.serial++
		p := s.parcel(s.serial)
		p.persistent = true
		run = append(run, halfMessage(p, s.serial))
	}
	s.session().Publish(run)
	for i := 0; i < len(run) && !run[i].Blocked; i++ {
		s.undecided = append(s.undecided, parcelOf(run[i].Message).id)
	}
}

// decide decides some messages, by a publish or, where that is blocked, by the API.
func (s *starvedHalves) decide() {
	for range min(len(s.undecided), 1+s.IntN(40)) {
		i, d := s.IntN(len(s.undecided)), pick(s.world, message.Commit, message.Commit, message.Rollback)
		id := strconv.Itoa(s.undecided[i])
		run := []vhost.Publication{decision(later, id, d)}
		s.session().Publish(run)
		if run[0].Blocked {
			_, err := s.session().Decide(later, id, d)
			if errors.Is(err, commit.ErrNoRoom) && d == message.Commit {
				continue
			}
			check(err)
		}
		if d == message.Commit {
			s.owed[s.undecided[i]] = 2
		}
		s.undecided = slices.Delete(s.undecided, i, i+1)
	}
}

func (s *starvedHalves) drain() {
	drain(s.session(), "checks")
	for _, p := range append(drain(s.session(), "a"), drain(s.session(), "b")...) {
		s.owed[p.id]--
	}
}

func (s *starvedHalves) play() {
	session := s.session()
	must(session.DeclareExchange(exchange.Definition{Name: later, Type: "x-half-message", Durable: true, Arguments: field.Table{
		text("x-half-type", "fanout"), text("x-check-queue", "checks"), number("x-check-interval", 20_000), number("x-check-limit", 3),
	}}))
	for _, name := range []string{"a", "b", "checks"} {
		declare(session, name)
	}
	check(session.Bind(vhost.BindingDefinition{Source: later, Destination: "a"}))
	check(session.Bind(vhost.BindingDefinition{Source: later, Destination: "b"}))
	for range 80 {
		switch n := s.IntN(20); {
		case n < 9:
			s.publish()
		case n < 13:
			s.decide()
		case n == 13:
			s.drain()
		case n == 14:
			s.crash()
		default:
			s.pass(pick(s.world, 0, time.Second, 30*time.Second))
		}
	}
	for range 1000 {
		s.decide()
		s.pass(time.Minute)
		s.drain()
		maps.DeleteFunc(s.owed, func(_, n int) bool { return n == 0 })
		if len(s.undecided)+len(s.owed) == 0 {
			break
		}
	}
	if stats := s.VHost("/").Exchange(later).Delay.HoldStats(); len(s.undecided)+len(s.owed) > 0 {
		violate("%v cannot be decided, and %v are owed; the counts are %+v", s.undecided, s.owed, stats)
	}
	s.checkBudget()
	s.checkNothingLeaks()
}

func TestHalfMessagesOnATinyDiskAreAllDecidedAndDelivered(t *testing.T) {
	first := max(*onlySeed, 1)
	for seed := first; seed <= first+*starvedSeeds/8; seed++ {
		synctest.Test(t, func(t *testing.T) {
			s := &starvedHalves{starved: starved{world: &world{Rand: rand.New(rand.NewPCG(seed, 2))}}, owed: map[int]int{}}
			s.tuning = blocklog.Tuning{Budget: tinyMemory, DurableWindow: 4 << 10, SpillWindow: 4 << 10, BlockMessages: pick(s.world, 4, 64), Refs: 1000}
			s.boot(persistence.NewMemory(), start)
			defer func() { s.close() }()
			if err := catch(s.play); err != nil {
				t.Errorf("seed %d: %v", seed, err)
			}
		})
	}
}
