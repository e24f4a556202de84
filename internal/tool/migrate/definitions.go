package migrate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/settmq/settmq/internal/shovel/spec"
	"github.com/settmq/settmq/internal/tool/apiclient"
	"github.com/settmq/settmq/internal/vhost"
)

// export is the source's definitions, as they are to be imported.
type export struct {
	text     []byte
	sections map[string]json.RawMessage
	report   *Report
}

// entry has what tells the entries of any section apart.
type entry struct{ VHost, Name, Component, Source, Destination, User string }

func readDefinitions(ctx context.Context, c Config) (x export, err error) {
	if c.From.URL().String() == c.To.URL().String() {
		return x, fmt.Errorf("%s is both the source and the target", c.To.URL())
	}
	if err := c.From.Get(ctx, "definitions", &x.sections); err != nil {
		return x, fmt.Errorf("reading the definitions: %w", err)
	}
	for _, section := range []string{"users", "permissions", "queues", "exchanges", "bindings"} {
		x.drop(section, func(e entry) bool {
			return slices.ContainsFunc([]string{e.Name, e.Source, e.Destination, e.User}, ofMove)
		})
	}
	x.report = &Report{Definitions: countEntries(x.sections), Queues: []QueueReport{}}
	x.report.Skipped = keepLogin(x.sections, c.To.Login())
	if err := x.holdClusterName(ctx, c); err != nil {
		return x, err
	}
	// They would start at once, and take messages that the source's consumers still wait for.
	x.drop("parameters", func(e entry) bool {
		held := (e.Component == spec.ShovelComponent || e.Component == spec.UpstreamComponent) && !c.Links && !c.empties(e.VHost)
		if held {
			x.report.Skipped = append(x.report.Skipped, apiclient.Skipped{
				Entry:  fmt.Sprintf("%s %s in vhost %s", e.Component, e.Name, e.VHost),
				Reason: "it would start to move messages at once, so it is copied only with --links or --messages",
			})
		}
		return held
	})
	x.text, err = json.Marshal(x.sections)
	return x, err
}

// empties reports whether all of a vhost's messages are to move, which is its last step.
func (c *Config) empties(vhost string) bool {
	return c.Messages && c.Queues == nil && (c.VHost == "" || c.VHost == vhost)
}

// holdClusterName leaves out the source's name while both brokers may run federation links. The name is
// in that of a link's queue at the upstream, and RabbitMQ would delete the shared queue with its own link.
// Only a target whose links start with the last step takes the name, and with it what waits in those queues.
func (x *export) holdClusterName(ctx context.Context, c Config) error {
	var parameters, upstreamsHere []entry
	_ = json.Unmarshal(x.sections["parameters"], &parameters) // the target says what is wrong with them
	upstreams := slices.DeleteFunc(parameters, func(e entry) bool { return e.Component != spec.UpstreamComponent })
	if len(upstreams) == 0 {
		return nil
	}
	last := slices.ContainsFunc(upstreams, func(e entry) bool { return c.empties(e.VHost) })
	var here, there struct{ Name string }
	err := errors.Join(c.To.Get(ctx, "cluster-name", &here), c.From.Get(ctx, "cluster-name", &there),
		c.To.Get(ctx, apiclient.Path("parameters", spec.UpstreamComponent), &upstreamsHere))
	if err != nil || here == there || (last && len(upstreamsHere) == 0) {
		return err
	}
	x.drop("global_parameters", func(e entry) bool {
		if e.Name == vhost.ClusterNameParameter {
			x.report.Skipped = append(x.report.Skipped, apiclient.Skipped{
				Entry: "cluster name " + there.Name, Reason: "with one name, the federation links of the two brokers would share their queues at an upstream",
			})
		}
		return e.Name == vhost.ClusterNameParameter
	})
	return nil
}

// ofMove reports whether a live move has given the name.
func ofMove(name string) bool { return strings.HasPrefix(name, spec.MovePrefix) }

func (x *export) drop(section string, matches func(entry) bool) {
	var entries []json.RawMessage
	if json.Unmarshal(x.sections[section], &entries) != nil {
		return // the target says what is wrong with it
	}
	x.sections[section], _ = json.Marshal(slices.DeleteFunc(entries, func(text json.RawMessage) bool { // they were JSON a moment ago
		var e entry
		return json.Unmarshal(text, &e) == nil && matches(e)
	}))
}

func (x *export) importInto(ctx context.Context, target *apiclient.Client) error {
	skipped, err := target.Import(ctx, "", x.text)
	if err != nil {
		return fmt.Errorf("importing the definitions: %w", err)
	}
	x.report.Skipped = append(skipped, x.report.Skipped...)
	return nil
}

func countEntries(sections map[string]json.RawMessage) map[string]int {
	counts := make(map[string]int)
	for kind, section := range sections {
		var entries []json.RawMessage
		if json.Unmarshal(section, &entries) == nil {
			counts[kind] = len(entries)
		}
	}
	return counts
}
