package metrics

import "github.com/settmq/settmq/internal/shovel"

// LinkTotals writes how many shovels and federation links are in each state, under the names
// that RabbitMQ's plugins give that.
func (x *Writer) LinkTotals(all []shovel.Status) {
	shovels, federation := map[string]float64{}, map[string]float64{}
	for i := range all {
		switch l := &all[i]; {
		case l.Kind == shovel.Shovel && (l.State == shovel.Flow || l.State == shovel.Blocked):
			shovels[string(shovel.Running)]++
		case l.Kind == shovel.Shovel:
			shovels[string(l.State)]++
		case l.Kind != shovel.MovedQueue:
			federation[l.FederationStatus()]++
		}
	}
	write := func(name, help string, counts map[string]float64, states ...string) {
		if len(counts) == 0 {
			return
		}
		x.family(name, help)
		for _, state := range states {
			x.series(name, counts[state], "status", state)
		}
	}
	write("rabbitmq_shovel_dynamic", "Shovels in each state.", shovels, "running", "starting", "terminated")
	write("rabbitmq_federation_links", "Federation links in each state.", federation, "error", "running", "starting")
}

var linkMetrics = [...]struct {
	name, help string
	value      func(*shovel.Status) float64
}{
	{"settmq_link_up", "1 while a link is connected and its destination takes messages.", func(l *shovel.Status) float64 {
		if l.State == shovel.Running || l.State == shovel.Flow {
			return 1
		}
		return 0
	}},
	{"settmq_link_messages_total", "Messages that a link has moved, either way.", func(l *shovel.Status) float64 { return float64(l.Forwarded + l.Returned) }},
}

// Links writes the metrics of each shovel, federation link and queue of a live move.
func (x *Writer) Links(all []shovel.Status) {
	if len(all) == 0 {
		return
	}
	for _, m := range linkMetrics {
		x.family(m.name, m.help)
		for i := range all {
			l := &all[i]
			x.series(m.name, m.value(l), "id", l.ID(), "kind", string(l.Kind), "name", l.Name, "upstream", l.Upstream, "vhost", l.VHost)
		}
	}
}
