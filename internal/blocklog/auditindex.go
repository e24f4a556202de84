package blocklog

import (
	"fmt"

	"github.com/settmq/settmq/persistence"
)

// Indexed implements Observer.
func (a *Audit) Indexed(group uint64, class uint16) { a.indexLogs[group] = class }

// checkIndex reads a group's index. With hurt, a repair changes the logs that it points into.
// An index that is not marked as complete is made again by the next start.
func (a *Audit) checkIndex(group uint64, hurt bool) error {
	var bad []persistence.Write
	name, durable := a.names[group], &a.reader.durable
	all := persistence.Range{From: keysPrefix(durable, group, IndexClass), To: keysPrefix(durable, group, IndexClass+1)}
	err := a.Scan(all, func(key, sealed []byte) bool {
		if _, err := decodePlace(key, sealed); (name == "" || err != nil) && !a.swept(key) {
			bad = append(bad, removal(key))
		}
		return true
	})
	const remedy = "left it to the next start to make it again"
	incomplete := removal(stateKey(group, a.indexLogs[group]))
	switch {
	case name == "" && len(bad) > 0:
		a.report(fmt.Sprintf("the queue with id %d", group), fmt.Sprintf("it has no definition, and holds %d entries of an index", len(bad)),
			"dropped them", bad...)
	case len(bad) > 0:
		a.report(name, fmt.Sprintf("%d entries of its index by message_id are damaged", len(bad)), remedy, append(bad, incomplete)...)
	case name != "" && hurt:
		a.report(name, "its index by message_id may not match its messages", remedy, incomplete)
	}
	return err
}
