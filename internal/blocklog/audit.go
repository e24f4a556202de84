package blocklog

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/persistence"
)

// Finding is something wrong in a store.
type Finding struct {
	// Subject names the queue, or whatever else it concerns.
	Subject string
	Problem string
	// Remedy says what Writes do.
	Remedy string
	Writes []persistence.Write
}

// Audit is a store that discards every commit. A broker is started over it, with it
// as the Observer of the groups that belong to somebody, and then Run checks them.
type Audit struct {
	persistence.Store
	discarded atomic.Uint64
	names     map[uint64]string // by group
	keyLogs   map[uint64]uint16 // the class of the log that lists a group's Keys
	indexLogs map[uint64]uint16 // and of the one that goes with its Index

	// The results of Run.
	Findings        []Finding
	Messages, Bytes uint64
	// Orphans are the groups that hold something and belong to nobody.
	Orphans map[uint64]bool

	reader *Store
	sweeps []*sweep
	bodies map[[2]uint64]uint64 // references, by commit and index
}

// NewAudit returns an audit of store, which it never changes.
func NewAudit(store persistence.Store) *Audit {
	return &Audit{
		Store: store, Orphans: map[uint64]bool{}, names: map[uint64]string{},
		keyLogs: map[uint64]uint16{}, indexLogs: map[uint64]uint16{}, bodies: map[[2]uint64]uint64{},
	}
}

// GroupOpened implements Observer.
func (a *Audit) GroupOpened(group uint64, label string) { a.names[group] = label }

// Name returns the label of a group that belongs to somebody, or "".
func (a *Audit) Name(group uint64) string { return a.names[group] }

// KeysListed implements Observer.
func (a *Audit) KeysListed(group uint64, class uint16) { a.keyLogs[group] = class }

// Apply implements persistence.Store.
func (a *Audit) Apply(*persistence.Commit) error {
	a.discarded.Add(1)
	return nil
}

// Last implements persistence.Store.
func (a *Audit) Last() uint64 { return a.Store.Last() + a.discarded.Load() }

func (a *Audit) report(subject, problem, remedy string, writes ...persistence.Write) {
	a.Findings = append(a.Findings, Finding{subject, problem, remedy, writes})
}

func removal(key []byte) persistence.Write { return persistence.Write{Key: bytes.Clone(key)} }

func (a *Audit) keys(from, to []byte, visit func(key []byte) bool) error {
	return a.Scan(persistence.Range{From: from, To: to, KeysOnly: true}, func(key, _ []byte) bool { return visit(key) })
}

// Run reads every durable block and body. j is the committer that the broker had.
func (a *Audit) Run(j *commit.Committer) error {
	a.reader = &Store{committer: j}
	a.reader.bodies.store = a.reader
	err := commit.Load(a, commit.KindSweep, func(key, to []byte) error {
		a.sweeps = append(a.sweeps, &sweep{from: key[1:], to: to})
		return nil
	}, func(key []byte, _ error) {
		a.report("a purge or delete", "its record is damaged", "dropped the record, so purged messages may return", removal(key))
	})
	logs, listErr := a.listLogs()
	err = errors.Join(err, listErr)
	hurt := map[uint64]bool{} // a group's logs come before its keys
	for _, id := range logs {
		group, class, found := binary.BigEndian.Uint64([]byte(id)), binary.BigEndian.Uint16([]byte(id[8:])), len(a.Findings)
		if class == IndexClass {
			err = errors.Join(err, a.checkIndex(group, hurt[group]))
		} else if class >= HeldClass {
			err = errors.Join(err, a.checkKeys(group, class, class == HeldClass && hurt[group]))
		} else if err = errors.Join(err, a.checkLog(group, class)); len(a.Findings) > found {
			hurt[group] = true
		}
	}
	if err != nil {
		return err // and with references uncounted, no body can be judged
	}
	return a.checkBodies()
}

// listLogs returns the group and class of each log with a state or a block, and
// of each set of Keys.
func (a *Audit) listLogs() ([]string, error) {
	const idBytes = 8 + 2
	found := map[string]bool{}
	var err error
	for kind, keyBytes := range map[commit.Kind]int{commit.KindLog: 1 + idBytes, commit.KindMessages: 1 + idBytes + 9} {
		err = errors.Join(err, a.keys(kind.Key(), (kind+1).Key(), func(key []byte) bool {
			if len(key) == keyBytes || (len(key) > 1+idBytes+len(Key{}) && binary.BigEndian.Uint16(key[9:]) >= IndexClass) {
				found[string(key[1:1+idBytes])] = true
			}
			return true
		}))
	}
	return slices.Sorted(maps.Keys(found)), err
}

func (a *Audit) swept(key []byte) bool {
	return slices.ContainsFunc(a.sweeps, func(s *sweep) bool { return bytes.Compare(s.from, key) <= 0 && bytes.Compare(key, s.to) < 0 })
}

// refer counts the reference that a block which stays may hold.
func (a *Audit) refer(l *Log, b block) {
	value, err := commit.Unseal(l.key(b.last, b.kind), b.value)
	if err != nil || !b.kind.refers() {
		return
	}
	refs, _ := decodeReferences(b.kind, value) // what is malformed refers to nothing
	for _, body := range refs {
		a.bodies[[2]uint64{body.commit, body.index}]++
	}
}

// checkKeys reads the members of one of a group's sets. With orphaned, the messages
// that hold them may be gone.
func (a *Audit) checkKeys(group uint64, class uint16, orphaned bool) error {
	name := a.names[group]
	var bad []persistence.Write
	all := persistence.Range{From: keysPrefix(&a.reader.durable, group, class), To: commit.KindMessages.Key(group + 1)}
	if class == HeldClass {
		all.To = keysPrefix(&a.reader.durable, group, KeyClass)
	}
	err := a.Scan(all, func(key, sealed []byte) bool {
		value, _ := commit.Unseal(key, sealed)
		if _, ok := decodeMark(value); (name == "" || !ok || orphaned) && !a.swept(key) {
			bad = append(bad, removal(key))
		}
		return true
	})
	switch {
	case len(bad) == 0:
	case name == "":
		a.report(fmt.Sprintf("the queue with id %d", group), fmt.Sprintf("it has no definition, and holds %d deduplication keys", len(bad)),
			"dropped them", bad...)
	case orphaned:
		a.report(name, fmt.Sprintf("%d deduplication keys may belong to damaged messages", len(bad)), "dropped them, so their duplicates get through", bad...)
	default:
		a.report(name, fmt.Sprintf("%d deduplication keys are damaged", len(bad)), "dropped them, so their duplicates get through", bad...)
	}
	return err
}

// logAudit is the check of one log.
type logAudit struct {
	*Audit
	log     *Log
	name    string // empty if the log belongs to nobody
	ofKeys  bool   // its entries are not messages
	stored  state
	found   state
	orphans []persistence.Write
}

func (a *Audit) checkLog(group uint64, class uint16) error {
	g := &Group{store: a.reader, id: group}
	c := logAudit{Audit: a, log: g.NewLog(class, true), name: a.names[group]}
	if listed, ok := a.keyLogs[group]; ok && listed == class {
		list := "the list of deduplication keys of "
		if _, indexed := a.indexLogs[group]; indexed {
			list = "the list of decisions of "
		}
		c.name, c.ofKeys = list+c.name, true
	}
	key := stateKey(group, class)
	value, stateErr := commit.Read(a, persistence.Replicated, key)
	if stateErr == nil {
		c.stored, stateErr = decodeState(value)
	}
	if stateErr != nil {
		c.stored = state{}
	}

	var pending block // a record, until the block after it has come
	loneRecord := func() {
		if key := c.log.key(pending.last, kindRecord); pending.record != nil && !a.swept(key) {
			a.report(cmp.Or(c.name, "an unknown queue"), fmt.Sprintf("the block ending at message %d is missing", pending.last),
				"dropped its acks", removal(key))
		}
	}
	all := persistence.Range{From: c.log.prefix, To: append(c.log.key(1<<64-1, kindShared), 0)}
	err := a.Scan(all, func(key, value []byte) bool {
		last, kind := splitKey(key)
		if last != pending.last {
			loneRecord()
			pending = block{last: last}
		}
		if kind == kindRecord {
			pending.record = append([]byte{}, value...)
		} else {
			c.checkBlock(block{last: last, kind: kind, value: value, record: pending.record})
			pending.record = nil
		}
		return true
	})
	if err != nil {
		return fmt.Errorf("%s: %w", cmp.Or(c.name, "an unknown queue"), err)
	}
	loneRecord()

	missing := errors.Is(stateErr, persistence.ErrNotFound)
	switch {
	case c.name != "":
		c.checkState(key, stateErr)
	case !missing || len(c.orphans) > 0:
		if c.found.live > 0 {
			a.Orphans[group] = true
		}
		a.report(fmt.Sprintf("the queue with id %d", group), fmt.Sprintf("it has no definition, and holds %d messages", c.found.live),
			"dropped them", append(c.orphans, removal(key))...)
	}
	return nil
}

func (c *logAudit) checkBlock(b block) {
	l := c.log
	if c.swept(l.key(b.last, b.kind)) {
		c.refer(l, b)
		c.found.last = b.last
		return
	}
	where := fmt.Sprintf("the block ending at message %d", b.last)
	drop := []persistence.Write{removal(l.key(b.last, b.kind)), removal(l.key(b.last, kindRecord))}
	c.found.last = b.last
	s, err := l.segmentOf(block{last: b.last, kind: b.kind, value: b.value})
	switch {
	case c.name == "":
		c.orphans = append(c.orphans, drop...)
	case err != nil:
		c.report(c.name, fmt.Sprintf("%s: %v", where, err), "dropped the block", drop...)
	case b.last < c.stored.first:
		c.report(c.name, where+" lies before the start of the queue", "dropped the block", drop...)
		return
	default:
		c.refer(l, b)
	}
	if err != nil {
		return
	}
	if b.record != nil {
		if err := l.applyRecord(b, s); err != nil && c.name != "" {
			c.report(c.name, fmt.Sprintf("the acks of %s: %v", where, err), "dropped them, so its messages are delivered again", drop[1])
		}
	}
	n, size := s.measure()
	c.found.live, c.found.liveBytes = c.found.live+uint64(n), c.found.liveBytes+uint64(size)
	c.found.expiring = c.found.expiring || slices.ContainsFunc(s.entries, func(e Entry) bool { return e.Expires != 0 })
}

func (c *logAudit) checkState(key []byte, readErr error) {
	stored, found := c.stored, c.found
	if !c.ofKeys {
		c.Messages, c.Bytes = c.Messages+found.live, c.Bytes+found.liveBytes
	}
	problem := fmt.Sprintf("it should hold %d messages of %d bytes, and %d of %d bytes can be read",
		stored.live, stored.liveBytes, found.live, found.liveBytes)
	remedy := "corrected the count"
	switch {
	case readErr != nil:
		problem, remedy = fmt.Sprintf("its summary cannot be read: %v", readErr), fmt.Sprintf("rebuilt it, with %d messages", found.live)
	case stored.live > found.live:
		remedy = fmt.Sprintf("wrote off %d messages", stored.live-found.live)
	case stored.live == found.live && stored.liveBytes == found.liveBytes && stored.last >= found.last:
		return
	}
	// New messages must be numbered past any range that is still to be swept.
	for _, s := range c.sweeps {
		if bytes.HasPrefix(s.to, c.log.prefix) && len(s.to) == len(c.log.prefix)+9 {
			end, _ := splitKey(s.to)
			found.last = max(found.last, end-1)
		}
	}
	found.first, found.last = stored.first, max(found.last, stored.last)
	found.takenTo = found.last
	c.report(c.name, problem, remedy, persistence.Write{Key: key, Value: commit.Seal(key, found.append(nil))})
}

// checkBodies holds each large body's count to the references that stay.
func (a *Audit) checkBodies() error {
	var orphans []persistence.Write
	unused := map[[2]uint64]bool{}
	err := a.keys(commit.KindBody.Key(), (commit.KindBody + 1).Key(), func(key []byte) bool {
		if len(key) != len(commit.KindBody.Key(0, 0)) {
			return true
		}
		if id := [2]uint64{binary.BigEndian.Uint64(key[1:]), binary.BigEndian.Uint64(key[9:]) >> 32}; a.bodies[id] == 0 {
			orphans, unused[id] = append(orphans, removal(key)), true
		}
		return true
	})
	if len(orphans) > 0 {
		a.report("large messages", fmt.Sprintf("%d belong to no queue", len(unused)), "dropped them", orphans...)
	}
	for id, references := range a.bodies {
		key := bodyRef{commit: id[0], index: id[1]}.key(&a.reader.durable, 0)
		value, _ := commit.Read(a, persistence.Replicated, key) // unreadable counts as 0
		if count, _ := binary.Uvarint(value); count != references {
			a.report(fmt.Sprintf("large message %d.%d", id[0], id[1]), fmt.Sprintf("it counts %d references, and has %d", count, references),
				"corrected the count", persistence.Write{Key: key, Value: commit.Seal(key, binary.AppendUvarint(nil, references))})
		}
	}
	return err
}
