// Package check owns the verification of a stopped store, and the dropping of
// what is damaged in it.
//
// It starts a broker whose commits are discarded, so that definitions are judged
// by the code that loads them, and then reads every block and body.
package check

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/cluster"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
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
		if err := refuseMember(dir); err != nil {
			return report, err
		}
	}
	var log errorLog
	disk, err := persistence.Open(dir, persistence.Options{Logger: log.logger(), AcceptLoss: drop})
	if errors.Is(err, persistence.ErrDamaged) && !drop {
		return Report{Findings: []blocklog.Finding{storageFinding(err.Error())}}, nil
	}
	if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, disk.Close()) }()
	var losses []blocklog.Finding
	for _, e := range log.take() {
		losses = append(losses, storageFinding(e.String()))
	}

	report, err = Store(disk)
	if errors.Is(err, persistence.ErrDamaged) && !drop {
		losses, err = append(losses, storageFinding(err.Error())), nil
	}
	if report.Findings = append(losses, report.Findings...); err != nil || !drop {
		return report, err
	}
	if err := checkSingle(disk); err != nil {
		return report, err
	}
	return report, report.Repair(disk)
}

// refuseMember looks before any loss is accepted, if the directory opens at all.
func refuseMember(dir string) error {
	disk, err := persistence.Open(dir, persistence.Options{})
	if err != nil {
		return nil // the next opening tells why
	}
	return errors.Join(checkSingle(disk), disk.Close())
}

// checkSingle refuses the store of a cluster's member, where a commit of its own
// would set it apart from the others for good.
func checkSingle(store persistence.Store) error {
	if name, _ := cluster.MemberName(store); name != "" {
		return fmt.Errorf("the directory belongs to cluster member %s, which cannot be repaired alone; empty it and have the member join again", name)
	}
	return nil
}

func storageFinding(problem string) blocklog.Finding {
	return blocklog.Finding{Subject: "storage", Problem: problem, Remedy: "accepted the loss"}
}

// Store checks a store, and changes nothing. An error means that a part of it
// could not be looked at.
func Store(store persistence.Store) (report Report, err error) {
	var log errorLog
	audit := blocklog.NewAudit(store)
	j := commit.New(audit, nil)
	registry, err := vhost.Open(vhost.Config{
		Committer: j, Clock: clock.Frozen(1), Logger: log.logger(), Tuning: blocklog.DefaultTuning(),
		Seed: vhost.Seed{VHost: "/", User: "guest"}, // a store that is still empty needs one
	})
	if err = errors.Join(err, j.Close()); err != nil {
		return report, err
	}
	for _, v := range registry.VHosts() {
		report.Queues += len(v.Queues())
	}
	for _, e := range log.take() {
		// The audit finds again, and says more about, what concerns messages.
		if key, _ := hex.DecodeString(e.Key); len(key) > 0 && commit.Kind(key[0]) != commit.KindMessages {
			report.Findings = append(report.Findings, blocklog.Finding{
				Subject: definitionName(key), Problem: e.Error, Remedy: "dropped it", Writes: []persistence.Write{{Key: key}},
			})
		}
	}
	err = audit.Run(j)
	report.Findings = append(report.Findings, audit.Findings...)
	report.Messages, report.Bytes = audit.Messages, audit.Bytes
	return report, err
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
	if commit.Kind(key[0]) == commit.KindUser {
		return fmt.Sprintf("user %q", key[1:])
	}
	return "the definition of " + cmp.Or(map[commit.Kind]string{
		commit.KindBinding: "a binding", commit.KindExchange: "an exchange", commit.KindQueue: "a queue",
		commit.KindVHost: "a vhost", commit.KindPolicy: "a policy", commit.KindParameter: "a parameter",
		commit.KindGroup: "a consumer group",
	}[commit.Kind(key[0])], "something")
}
