package persistence

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

var errHole = fmt.Errorf("%w: keys in this range were lost with a block of a table", ErrDamaged)

// damage is what a directory is known to have lost. It is kept in a file,
// because Badger soon leaves no trace of it, until Options.AcceptLoss.
type damage struct {
	Holes []hole `json:"holes,omitempty"`
	Loss  string `json:"loss,omitempty"` // one that cannot be confined to some keys
}

// hole is a range of Badger keys, both ends included, whose versions below Ts
// may be missing. So may a delete, and then an older value shows.
type hole struct {
	From []byte `json:"from"`
	To   []byte `json:"to"`
	Ts   uint64 `json:"ts"`
}

// lastKey sorts after every key that is read.
const lastKey = "\xff"

func (k damage) err() error { return fmt.Errorf("%w: %s", ErrDamaged, k.Loss) }

func (dir *directory) readDamage() (known damage, err error) {
	data, err := os.ReadFile(dir.join(damageName))
	if errors.Is(err, fs.ErrNotExist) {
		return known, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &known)
	}
	if err != nil {
		return known, fmt.Errorf("%w: reading %s: %w", ErrDamaged, damageName, err)
	}
	return known, nil
}

func (dir *directory) writeDamage(known damage) error {
	data, err := json.Marshal(known)
	if err != nil {
		return err
	}
	return dir.replace(dir.join(damageName), data)
}

// settleDamage reports what Open found, and then refuses to go on, confines
// reads, or forgets it.
func (d *Disk) settleDamage(known damage) error {
	for _, h := range known.Holes {
		d.log.Error().Hex("from", h.From).Hex("to", h.To).Msg("keys were lost with a damaged block of a table")
	}
	switch {
	case d.options.AcceptLoss:
		if known.Loss != "" {
			d.log.Error().Err(known.err()).Msg("continuing without the lost data")
		}
		if err := os.Remove(d.dir.join(damageName)); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	case known.Loss != "":
		if err := d.dir.writeDamage(known); err != nil {
			return fmt.Errorf("%w; recording that: %w", known.err(), err)
		}
		return known.err()
	case len(known.Holes) > 0:
		d.holes.Store(&known.Holes)
	}
	return nil
}

// inHole reports whether a version of key newer than version may have been lost.
func (d *Disk) inHole(key []byte, version uint64) bool {
	if holes := d.holes.Load(); holes != nil {
		for _, h := range *holes {
			if version < h.Ts && bytes.Compare(h.From, key) <= 0 && bytes.Compare(key, h.To) <= 0 {
				return true
			}
		}
	}
	return false
}

// crossesHole reports whether a key in [from, to) may have been lost.
func (d *Disk) crossesHole(from, to []byte) bool {
	if holes := d.holes.Load(); holes != nil && bytes.Compare(from, to) < 0 {
		for _, h := range *holes {
			if bytes.Compare(h.From, to) < 0 && bytes.Compare(from, h.To) <= 0 {
				return true
			}
		}
	}
	return false
}
