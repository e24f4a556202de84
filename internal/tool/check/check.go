// Package check owns the verification of a stopped store, and the dropping of
// what is damaged in it.
//
// It starts a broker whose commits are discarded, so that definitions are judged
// by the code that loads them, and then reads every block and body.
package check

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/cluster"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/history"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
	"github.com/settmq/settmq/persistence/diskstore"
)

// Report is what a check found.
type Report struct {
	Findings []blocklog.Finding
	// What is sound. Messages include delayed ones and the copies that consumer
	// groups hold, and Bytes are those of their bodies.
	Queues          int
	Messages, Bytes uint64
}

// Directory checks a data directory that no broker is using. With drop it
// carries out the remedy of every finding.
func Directory(dir string, drop bool) (report Report, err error) {
	// Opening would make a store of any path.
	if _, err := os.Stat(filepath.Join(dir, "LOCK")); err != nil {
		if _, err := os.Stat(filepath.Join(dir, "MANIFEST")); err != nil {
			return report, fmt.Errorf("%s is not a data directory: %w", dir, err)
		}
	}
	if drop {
		if err := diskstore.CheckOwner(dir); err != nil {
			return report, err
		}
	}
	// Look first, in a way that changes nothing.
	if report, err = open(dir, false, drop); err != nil || !drop || len(report.Findings) == 0 {
		return report, err
	}
	return open(dir, true, drop)
}

func open(dir string, repair, singleOnly bool) (report Report, err error) {
	disk, err := diskstore.Open(dir, diskstore.Options{AcceptLoss: true, ReadOnly: !repair, Definitions: commit.Definitions})
	if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, disk.Close()) }()
	if singleOnly {
		if err := checkSingle(disk); err != nil {
			return report, err
		}
	}
	var findings []blocklog.Finding
	for _, l := range disk.Losses() {
		findings = append(findings, storageFinding(l))
	}
	report, err = inspect(disk, disk.CopiedDefinition)
	report.Findings = append(findings, report.Findings...)
	if err == nil && repair {
		err = report.Repair(disk)
	}
	return report, err
}

// checkSingle refuses the store of a cluster's member, where a commit of its own
// would set it apart from the others for good.
func checkSingle(store persistence.Store) error {
	if name, _ := cluster.MemberName(store); name != "" {
		return fmt.Errorf("the directory belongs to cluster member %s, which cannot be repaired alone; empty it and have the member join again", name)
	}
	return nil
}

func storageFinding(l diskstore.Loss) blocklog.Finding {
	f := blocklog.Finding{Subject: "storage", Problem: l.Problem, Remedy: "kept what can be read"}
	if l.KeptAs != "" {
		f.Remedy += ", and set the file aside as " + l.KeptAs
	}
	return f
}

// Store checks a store, and changes nothing. An error means that a part of it
// could not be looked at.
func Store(store persistence.Store) (Report, error) {
	return inspect(store, func([]byte) ([]byte, error) { return nil, nil })
}

// inspect first gives back what definitions it can, from their second copy or by
// making a queue for messages that have none. It then judges the store as that
// leaves it.
func inspect(store persistence.Store, copied func(key []byte) ([]byte, error)) (Report, error) {
	amended := amendedStore{store, diskstore.NewOverlay()}
	var remedies []blocklog.Finding
	amend := func(f blocklog.Finding) {
		amended.writes.Add(f.Writes)
		remedies = append(remedies, f)
	}
	const maxPasses = 8 // each can only bring to light what depended on the one before
	for passes := 1; ; passes++ {
		p, err := runPass(amended)
		before := len(remedies)
		for _, f := range p.definitions {
			key := f.Writes[0].Key
			value, copyErr := copied(key)
			stored, _ := amended.Get(persistence.Replicated, key) // unreadable differs too
			if _, unsound := commit.Unseal(key, value); unsound == nil && !bytes.Equal(value, stored) {
				f.Remedy, f.Writes = "restored it from its copy", []persistence.Write{{Key: key, Value: value}}
				amend(f)
			}
			err = errors.Join(err, copyErr)
		}
		if len(remedies) == before {
			// What cannot be restored goes, before a queue may take its key.
			for _, f := range p.definitions {
				amend(f)
			}
		}
		if len(remedies) == before {
			for _, id := range slices.Sorted(maps.Keys(p.audit.Orphans)) {
				name, writes := p.registry.RecoveryRecords(id)
				amend(blocklog.Finding{
					Subject: fmt.Sprintf("the queue with id %d", id), Problem: "it has no definition, and holds messages",
					Remedy: fmt.Sprintf("recovered them to queue '%s' in vhost '%s'", name, vhost.RecoveryVHost), Writes: writes,
				})
			}
		}
		if err != nil || len(remedies) == before || passes == maxPasses {
			return Report{append(remedies, p.audit.Findings...), p.queues, p.audit.Messages, p.audit.Bytes}, err
		}
	}
}

// pass is one start of a broker over a store, and the audit of what it loaded.
type pass struct {
	registry    *vhost.Registry
	queues      int
	definitions []blocklog.Finding // each drops one key
	audit       *blocklog.Audit
}

func runPass(store persistence.Store) (p pass, err error) {
	var log errorLog
	p.audit = blocklog.NewAudit(store)
	j := commit.New(p.audit, nil)
	tuning := blocklog.DefaultTuning()
	tuning.Observer = p.audit
	p.registry, err = vhost.Open(vhost.Config{
		Committer: j, Clock: clock.Frozen(1), Logger: log.logger(), Tuning: tuning,
		Seed: vhost.Seed{VHost: "/", User: "guest"}, // a store that is still empty needs one
	})
	if err = errors.Join(err, j.Close()); err != nil {
		return p, err
	}
	for _, v := range p.registry.VHosts() {
		p.queues += len(v.Queues())
	}
	for _, e := range log.take() {
		// The audit finds again, and says more about, what concerns messages.
		if key, _ := hex.DecodeString(e.Key); len(key) > 0 && commit.Kind(key[0]) != commit.KindMessages {
			p.definitions = append(p.definitions, blocklog.Finding{
				Subject: definitionName(key), Problem: e.Error, Remedy: "dropped it", Writes: []persistence.Write{{Key: key}},
			})
		}
	}
	ofHistories, err := history.Audit(store, p.audit.Name)
	p.audit.Findings = append(p.audit.Findings, ofHistories...)
	return p, errors.Join(err, p.audit.Run(j))
}

// amendedStore is a store as some remedies would leave it.
type amendedStore struct {
	persistence.Store
	writes *diskstore.Overlay
}

func (s amendedStore) Get(space persistence.Space, key []byte) ([]byte, error) {
	switch w, found := s.writes.Get(space, key); {
	case !found:
		return s.Store.Get(space, key)
	case w.Value == nil:
		return nil, persistence.ErrNotFound
	default:
		return bytes.Clone(w.Value), nil
	}
}

func (s amendedStore) Scan(r persistence.Range, visit func(key, value []byte) bool) error {
	return s.writes.Scan(r, s.Store.Scan, visit)
}

// Repair carries out every remedy, in one commit.
func (r *Report) Repair(store persistence.Store) error {
	commit := persistence.Commit{Number: store.Last() + 1}
	for _, f := range r.Findings {
		commit.Writes = append(commit.Writes, f.Writes...)
	}
	if len(commit.Writes) == 0 {
		return nil
	}
	return store.Apply(&commit)
}

func definitionName(key []byte) string {
	switch commit.Kind(key[0]) {
	case commit.KindUser:
		return fmt.Sprintf("user %q", key[1:])
	case commit.KindRetained:
		return "a retained message"
	}
	return "the definition of " + cmp.Or(map[commit.Kind]string{
		commit.KindBinding: "a binding", commit.KindExchange: "an exchange", commit.KindQueue: "a queue",
		commit.KindVHost: "a vhost", commit.KindPolicy: "a policy", commit.KindParameter: "a parameter",
		commit.KindComponent: "a shovel or an upstream",
		commit.KindGroup:     "a consumer group", commit.KindSession: "an MQTT session",
	}[commit.Kind(key[0])], "something")
}
