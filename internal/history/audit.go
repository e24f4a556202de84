package history

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/persistence"
)

// Audit reads every history of a store, and changes nothing. name returns "" for a queue that
// is not known.
func Audit(store persistence.Store, name func(queue uint64) string) (findings []blocklog.Finding, err error) {
	states := map[uint64]*state{}
	var ids []uint64
	err = commit.Load(store, commit.KindHistory, func(key, value []byte) error {
		st, err := decodeState(value)
		if err != nil || len(key) != len(stateKey(0)) {
			return errMalformed
		}
		ids = append(ids, binary.BigEndian.Uint64(key[1:]))
		states[ids[len(ids)-1]] = st
		return nil
	}, func(key []byte, err error) {
		findings = append(findings, blocklog.Finding{
			Subject: "a history", Problem: fmt.Sprintf("its summary cannot be read: %v", err), Remedy: "dropped it", Writes: []persistence.Write{{Key: key}},
		})
	})
	for _, id := range ids {
		if st := states[id]; !st.deleted {
			subject := "the history of a queue that has gone"
			if queue := name(st.queue); queue != "" {
				subject = "the history of " + queue
			}
			findings = append(findings, auditOne(store, id, st, subject)...)
		}
	}

	var strays []persistence.Write
	all := persistence.Range{From: commit.KindEvents.Key(), To: (commit.KindEvents + 1).Key(), KeysOnly: true}
	err = errors.Join(err, store.Scan(all, func(key, _ []byte) bool {
		if len(key) != partKeyBytes || !states[binary.BigEndian.Uint64(key[1:])].owns(part(key[9]), binary.BigEndian.Uint64(key[10:])) {
			strays = append(strays, persistence.Write{Key: bytes.Clone(key)})
		}
		return true
	}))
	if len(strays) > 0 {
		findings = append(findings, blocklog.Finding{
			Subject: "history", Problem: fmt.Sprintf("%d records belong to no history", len(strays)), Remedy: "dropped them", Writes: strays,
		})
	}
	return findings, err
}

// owns reports whether a page or a run is among those that the history will delete in time.
func (s *state) owns(p part, number uint64) bool {
	if s == nil || s.deleted {
		return s != nil
	}
	if p != partIndex {
		return s.first <= number && number < s.next
	}
	for _, runs := range [][]run{s.runs, s.garbage, s.unfinished()} {
		for _, r := range runs {
			if r.id == number {
				return true
			}
		}
	}
	return false
}

func auditOne(store persistence.Store, id uint64, st *state, subject string) (findings []blocklog.Finding) {
	repaired, offset := *st, st.firstOffset
	sealed := func(key, value []byte) persistence.Write {
		return persistence.Write{Key: key, Value: commit.Seal(key, value)}
	}
	var writes []persistence.Write
	for number := st.first; number < st.next; number++ {
		p, err := readPage(store, id, number)
		if err == nil {
			err = p.each(func(*record) bool { return true })
		}
		if err == nil && p.largeBytes > 0 {
			_, err = readLarge(store, id, p)
		}
		if err == nil {
			offset = p.end()
			continue
		}
		writes = append(writes, sealed(pageKey(id, number), (&page{offset: offset}).append(nil)))
		bodies := persistence.Range{From: partKey(id, partBody, number, 0), To: partKey(id, partBody, number+1, 0), KeysOnly: true}
		_ = store.Scan(bodies, func(key, _ []byte) bool { // the scan of all keys reports a failure
			writes = append(writes, persistence.Write{Key: bytes.Clone(key)})
			return true
		})
		findings = append(findings, blocklog.Finding{
			Subject: subject, Problem: fmt.Sprintf("page %d cannot be read: %v", number, err), Remedy: "dropped its events", Writes: writes,
		})
		writes = nil
		repaired.noteDamage()
	}
	if err := auditIndex(store, id, st); err != nil {
		findings = append(findings, blocklog.Finding{
			Subject: subject, Problem: fmt.Sprintf("its index cannot be read: %v", err), Remedy: "dropped it, and the next start builds it again",
		})
		repaired.dropIndex()
	}
	if len(findings) > 0 {
		last := &findings[len(findings)-1]
		last.Writes = append(last.Writes, sealed(stateKey(id), repaired.append(nil)))
	}
	return findings
}

func auditIndex(store persistence.Store, id uint64, st *state) error {
	for _, r := range append(st.unfinished(), st.runs...) {
		for i := range r.chunks() {
			if _, err := r.readChunk(store, id, i); err != nil {
				return err
			}
		}
	}
	return nil
}
