package quota

import (
	"strings"
	"testing"
)

// fill takes objects until it is refused, and returns the refusal.
func fill(t *Tenant, k Kind) error {
	c := t.NewClient()
	for {
		if err := c.Check(k, QueueBytes, "go on"); err != nil {
			return err
		}
		t.Add(k, QueueBytes)
	}
}

func TestAGreedyClientLeavesRoomForOthers(t *testing.T) {
	q := New(Limits{Topology: 10 << 20, Total: 16 << 20, Source: "the size of the disk"})
	crowded, other := q.NewTenant(), q.NewTenant()
	if err := fill(crowded, Topology); !strings.Contains(err.Error(), "limit of 10 MiB") || !strings.Contains(err.Error(), "the size of the disk") {
		t.Errorf("the refusal is %q", err)
	}
	neighbour := crowded.NewClient()
	if err := neighbour.Check(Topology, QueueBytes, "declare"); err != nil {
		t.Errorf("a client of the same vhost gets %v", err)
	}

	for range 100 { // the greedy one comes back
		_ = fill(crowded, Topology)
	}
	stranger := other.NewClient()
	if err := stranger.Check(Topology, QueueBytes, "declare"); err != nil || q.Used(Topology) > q.Limit(Topology) {
		t.Errorf("with %d bytes used, another vhost gets %v", q.Used(Topology), err)
	}
	_ = fill(crowded, Clients)
	if q.Used(Clients) < 5<<20 || q.Used(Clients) > 6<<20 {
		t.Errorf("clients got %d bytes beside a full topology, want about 6 MiB", q.Used(Clients))
	}
}
