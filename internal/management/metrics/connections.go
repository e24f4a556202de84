package metrics

import (
	"maps"
	"slices"

	"github.com/settmq/settmq/internal/session"
)

// Connections writes how many are open in each protocol.
func (x *Writer) Connections(all []session.Connection) {
	const name = "settmq_connections"
	counts := map[string]int{}
	for _, c := range all {
		counts[c.Describe().Protocol]++
	}
	if len(counts) > 0 {
		x.family(name, "Connections open, by protocol.")
	}
	for _, protocol := range slices.Sorted(maps.Keys(counts)) {
		x.series(name, float64(counts[protocol]), "protocol", protocol)
	}
}
