package diskstore

import (
	"fmt"

	"github.com/settmq/settmq/persistence"
)

// Get implements Store.
func (d *Disk) Get(s persistence.Space, key []byte) ([]byte, error) {
	if err := s.Check(); err != nil {
		return nil, err
	}
	v, err := d.readers.enter()
	if err != nil {
		return nil, err
	}
	defer d.readers.leave(v)
	for _, l := range v.layers {
		if l.layer == nil {
			break
		}
		if c := l.changes.find(s, key); c != nil {
			if c.deletes() {
				return nil, persistence.ErrNotFound
			}
			return d.loggedValue(l.layer, c)
		}
	}
	return d.get(appendKey(make([]byte, 0, maxPrefixBytes+len(key)), v.generation, s, key), v.ts)
}

func (d *Disk) loggedValue(l *layer, c *change) ([]byte, error) {
	value, err := l.value(c)
	if err != nil {
		return nil, d.fail(fmt.Errorf("%w: reading the log: %w", persistence.ErrDamaged, err))
	}
	return value, nil
}

// Scan implements Store.
func (d *Disk) Scan(r persistence.Range, visit func(key, value []byte) bool) error {
	if err := r.Space.Check(); err != nil {
		return err
	}
	v, err := d.readers.enter()
	if err != nil {
		return err
	}
	defer d.readers.leave(v)
	if r.EndsBefore(r.From) {
		return nil
	}
	from := appendKey(make([]byte, 0, 2*maxPrefixBytes+len(r.From)+len(r.To)), v.generation, r.Space, r.From)
	skip := len(from) - len(r.From)
	to := appendKey(from[len(from):], v.generation, r.Space, r.To)
	if len(r.To) == 0 {
		to = successor(to)
	}

	scan := scanner(func(visit lazyVisit) error {
		return d.walk(from, to, v.ts, func(key []byte, value func() []byte) bool { return visit(key[skip:], value) })
	})
	for i := len(v.layers) - 1; i >= 0; i-- {
		if l := v.layers[i]; l.layer != nil {
			scan = l.changes.over(r, func(c *change) []byte {
				value, _ := d.loggedValue(l.layer, c) // nil says that it is unreadable
				return value
			}, scan)
		}
	}
	return scan(eagerly(r, visit))
}

// successor changes a space's prefix into the first key after the space.
func successor(prefix []byte) []byte {
	for prefix[len(prefix)-1] == 0xff {
		prefix = prefix[:len(prefix)-1]
	}
	prefix[len(prefix)-1]++
	return prefix
}
