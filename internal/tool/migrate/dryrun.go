package migrate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/importer"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/tool/apiclient"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
)

// DryRun changes neither broker. It reports what an import would leave out, and what else would not carry over.
func DryRun(ctx context.Context, c Config) (*Report, error) {
	x, err := readDefinitions(ctx, c)
	if err != nil {
		return nil, err
	}
	var present json.RawMessage
	if err := c.To.Get(ctx, "definitions", &present); err != nil {
		return nil, fmt.Errorf("reading the target's definitions: %w", err)
	}
	if err := c.warn(ctx, x.report); err != nil {
		return nil, err
	}
	skipped, err := rehearse(present, x.text)
	if err != nil {
		return x.report, fmt.Errorf("the definitions would be refused: %w", err)
	}
	x.report.Skipped = append(skipped, x.report.Skipped...)
	return x.report, nil
}

// rehearse imports files in turn into a core in memory, which runs no shovel. It returns what the last leaves out.
func rehearse(files ...[]byte) (skipped []apiclient.Skipped, err error) {
	committer := commit.New(persistence.NewMemory(), func(time.Duration) {})
	defer func() { err = errors.Join(err, committer.Close()) }()
	registry, err := vhost.Open(vhost.Config{
		Committer: committer, Clock: clock.New(0), Logger: zerolog.Nop(), Tuning: blocklog.DefaultTuning(),
		Seed: vhost.Seed{VHost: "/", User: "settmq-dry-run", Password: "unused"},
	})
	if err != nil {
		return nil, err
	}
	defer registry.Stop()
	for _, file := range files {
		d, unsupported, err := definitions.Parse(file, "")
		if err != nil {
			return nil, err
		}
		differing, err := importer.Import(registry, d)
		if err != nil {
			return nil, errors.New(reply.From(err).Detail)
		}
		skipped = []apiclient.Skipped{}
		for _, s := range append(unsupported, differing...) {
			skipped = append(skipped, apiclient.Skipped(s))
		}
	}
	return skipped, nil
}

// warn adds what the definitions do not show.
func (c *Config) warn(ctx context.Context, r *Report) error {
	var exchanges []hold
	var queues []queue
	var connections []struct{ VHost, Protocol string }
	err := errors.Join(
		c.From.Get(ctx, apiclient.Within("exchanges", c.VHost), &exchanges),
		c.From.Get(ctx, apiclient.Within("queues", c.VHost)+"?disable_stats=true&enable_queue_totals=true", &queues),
		c.From.Get(ctx, "connections?columns=vhost,protocol", &connections),
	)
	warnf := func(format string, args ...any) { r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...)) }
	for _, x := range exchanges {
		if x.Type == "x-consistent-hash" || x.Type == "x-modulus-hash" {
			warnf("The %s exchange %s in vhost %s sends a key to another queue here. If a key's order matters, stop its publishers "+
				"and let its queues run empty before they move.", x.Type, x.Name, x.VHost)
		}
		if x.Delayed > 0 {
			warnf("%d messages wait in the exchange %s in vhost %s, and can be moved only once they are due.", x.Delayed, x.Name, x.VHost)
		}
	}
	counts := map[string]int{}
	for _, q := range queues {
		if q.Type == stream {
			warnf("The stream %s in vhost %s is copied only by --messages, and without its offsets.", q.Name, q.VHost)
		}
		if q.Exclusive {
			counts["exclusive queues are in vhost "+q.VHost+". Move their clients before those that publish to them, "+
				"and both sides of a request and its reply together."]++
		}
	}
	for _, connection := range connections {
		switch protocol := strings.ToLower(connection.Protocol); {
		case c.VHost != "" && connection.VHost != c.VHost:
		case strings.Contains(protocol, "stream"):
			counts["clients use the stream protocol, which settmq does not speak."]++
		case strings.Contains(protocol, "mqtt"):
			counts["clients use MQTT, whose sessions and retained messages are not moved."]++
		}
	}
	for _, text := range slices.Sorted(maps.Keys(counts)) {
		warnf("%d %s", counts[text], text)
	}
	return err
}
