package importer

import (
	"fmt"
	"strings"
	"testing"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/quota"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, store persistence.Store, limits quota.Limits) *vhost.Registry {
	committer := commit.New(store, nil)
	t.Cleanup(func() { must(t, committer.Close()) })
	r, err := vhost.Open(vhost.Config{
		Committer: committer, Clock: clock.Frozen(1e15), Tuning: blocklog.DefaultTuning(), Quota: limits,
		Seed: vhost.Seed{VHost: "/", User: "admin", Password: "admin"},
	})
	must(t, err)
	return r
}

// file has a new vhost with so many queues, each with a binding.
func file(queues int) *Definitions {
	d := &Definitions{VHosts: []Entry[vhost.Metadata]{{Label: "vhosts[0]", VHost: "new"}}, Creator: "admin"}
	for i := range queues {
		name := fmt.Sprint("q", i)
		d.Queues = append(d.Queues, Entry[queue.Definition]{Label: name, VHost: "new", Value: queue.Definition{Name: name, Durable: true}})
		d.Bindings = append(d.Bindings, Entry[vhost.BindingDefinition]{
			Label: "to " + name, VHost: "new", Value: vhost.BindingDefinition{Source: "amq.direct", Destination: name, Key: name},
		})
	}
	return d
}

// between returns a plan for d that calls do ahead of each step but the first.
func between(t *testing.T, r *vhost.Registry, d *Definitions, do func()) *plan {
	p, err := newPlan(r, d)
	must(t, err)
	for i := stepChanges; i < len(p.changes); i += stepChanges {
		p.changes[i].match = do
	}
	return p
}

func TestCommitsComeBetweenStepsAndASecondImportCompletesAnyOfThem(t *testing.T) {
	const queues = 500
	store := persistence.NewMemory()
	r := open(t, store, quota.Limits{})
	var crashes []*persistence.Memory
	must(t, between(t, r, file(queues), func() {
		must(t, r.Env.Committer.Flush()) // this would hang inside an operation
		crashes = append(crashes, store.Clone())
	}).carryOut())
	if len(crashes) != 3 {
		t.Fatalf("%d commits came in between, want 3", len(crashes))
	}
	for i, crashed := range crashes {
		again := open(t, crashed, quota.Limits{})
		if n := vhost.SizeOf(again.VHost("new")); n.Queues+n.Bindings != (i+1)*stepChanges-1 {
			t.Errorf("after step %d the store has %+v", i, n)
		}
		skipped, err := Import(again, file(queues))
		must(t, err)
		must(t, again.Users.Get("admin").CheckVHost("new"))
		if n := vhost.SizeOf(again.VHost("new")); n.Queues != queues || n.Bindings != queues || len(skipped) > 0 {
			t.Errorf("after step %d a second import gives %+v and skips %v", i, n, skipped)
		}
		if got, want := again.Quota().Used(quota.Topology), r.Quota().Used(quota.Topology); got != want {
			t.Errorf("after step %d the quota counts %d, want %d", i, got, want)
		}
	}
}

func TestALargeFileThatIsRefusedChangesNothing(t *testing.T) {
	faulty, tooMany := file(600), file(600)
	faulty.Bindings[599].Value.Destination = "absent"
	tooMany.VHosts[0].Value.Limits = map[string]int64{vhost.MaxQueues: 599}
	for want, d := range map[string]*Definitions{"no queue 'absent'": faulty, "queue limit": tooMany, "the broker's limit": file(4000)} {
		r := open(t, persistence.NewMemory(), quota.Limits{Topology: 4 << 20})
		used := r.Quota().Used(quota.Topology)
		_, err := Import(r, d)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if r.VHost("new") != nil || len(r.Users.Get("admin").Permissions) != 1 || r.Quota().Used(quota.Topology) != used {
			t.Errorf("the file that was refused for %q has changed the broker", want)
		}
	}
}

func TestWhatIsDeletedDuringAnImportIsReportedAndStaysDeleted(t *testing.T) {
	r := open(t, persistence.NewMemory(), quota.Limits{})
	used := r.Quota().Used(quota.Topology)
	p := between(t, r, file(200), func() { must(t, r.DeleteVHost("new")) })
	must(t, p.carryOut())
	if r.VHost("new") != nil || len(p.skipped) != 401-stepChanges || r.Quota().Used(quota.Topology) > used+16*quota.ExchangeBytes {
		t.Errorf("%d entries were skipped, and the quota counts %d", len(p.skipped), r.Quota().Used(quota.Topology))
	}
}

func TestTheLastAdministratorCanHandOverAcrossSteps(t *testing.T) {
	r := open(t, persistence.NewMemory(), quota.Limits{})
	d := new(Definitions)
	user := func(name string, tags ...string) {
		d.Users = append(d.Users, Entry[UserChange]{Label: name, Value: UserChange{name, true, func(u *auth.User) {
			u.Password, u.Tags = auth.HashPassword(name), tags
		}}})
	}
	user("admin")
	for i := range 2 * stepChanges {
		user(fmt.Sprint("user", i))
	}
	user("zoe", "administrator")
	_, err := Import(r, d)
	must(t, err)
	if r.Users.Get("admin").HasTag("administrator") || !r.Users.Get("zoe").HasTag("administrator") {
		t.Error("the administrator has not changed")
	}
}
