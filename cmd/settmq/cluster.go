package main

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/internal/cluster"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/node"
	"github.com/settmq/settmq/internal/tool/apiclient"
	"github.com/settmq/settmq/persistence/diskstore"
)

func clusterCommand() *cli.Command {
	return commandGroup("cluster", "show and change a cluster's members",
		apiCommand("status", "list the members, with their roles and lag", nil, clusterStatus),
		apiCommand("add NODE-ID HOST:PORT", "add a running node whose data directory is empty", nil, func(c *call) error {
			return c.change(http.MethodPut, apiclient.Path("cluster", "members", c.args[0]), apiclient.Object{"address": c.args[1]})
		}),
		apiCommand("remove NODE-ID", "remove a member other than the leader", nil, func(c *call) error {
			return c.change(http.MethodDelete, apiclient.Path("cluster", "members", c.args[0]), nil)
		}),
		apiCommand("transfer-leader [NODE-ID]", "make another member the leader", nil, transferLeader),
		localCommand("recover", "after a majority is lost for good, make a stopped member's data directory a single node's", []cli.Flag{
			textFlag("", "data-dir", node.DefaultDataDir, nil, "the member's `DIR`"),
			switchFlag("force", "do it; without this, only show how far the member's log goes"),
		}, recoverMember),
	)
}

func (c *call) members() ([]apiclient.Object, error) {
	var nodes []apiclient.Object
	if err := c.api.Get(c.ctx, "nodes", &nodes); err != nil {
		return nil, err
	}
	if len(nodes) == 0 || nodes[0]["cluster"] == nil {
		return nil, errors.New("this broker is a single node, not a cluster")
	}
	return nodes, nil
}

func clusterStatus(c *call) error {
	members, err := c.members()
	if err != nil {
		return err
	}
	return c.show(members, func(p *printer) {
		p.table(members, []string{"name:node", "cluster.address:address", "cluster.role:role", "running", "cluster.lag:lag"})
	})
}

func transferLeader(c *call) error {
	const patience, lookEvery = 15 * time.Second, 50 * time.Millisecond
	if _, err := c.members(); err != nil {
		return err
	}
	var chosen apiclient.Object
	if err := c.api.Do(c.ctx, http.MethodPost, "cluster/leader", apiclient.Object{"name": append(c.args, "")[0]}, &chosen); err != nil {
		return err
	}
	for start := time.Now(); time.Since(start) < patience && c.ctx.Err() == nil; time.Sleep(lookEvery) {
		members, _ := c.members() // it fails while the leader changes
		if slices.ContainsFunc(members, func(m apiclient.Object) bool { return m["name"] == chosen["name"] && m.At("cluster.role") == "leader" }) {
			return c.show(chosen, func(p *printer) { p.linef("%s is the leader", chosen["name"]) })
		}
	}
	return fmt.Errorf("%s has not become the leader; see settmq cluster status", chosen["name"])
}

func recoverMember(c *call) error {
	dir, force := c.String("data-dir"), c.Bool("force")
	store, err := diskstore.OpenStopped(dir, diskstore.Options{ReadOnly: !force, Definitions: commit.Definitions})
	if err != nil {
		return err
	}
	act, outcome := cluster.Inspect, "Nothing was changed. Use --force on the survivor with the highest term, and among those the highest index."
	if force {
		act, outcome = cluster.Detach, "The directory is now a single node's, and can seed a new cluster."
	}
	r, err := act(store)
	if err = errors.Join(err, store.Close()); err != nil {
		return fmt.Errorf("data directory %s: %w", dir, err)
	}
	return c.show(apiclient.Object{"name": r.Name, "term": r.Term, "index": r.Index, "recovered": force}, func(p *printer) {
		p.linef("The log of %s ends at term %s, index %s.", r.Name, r.Term, r.Index)
		p.linef("%s", outcome)
	})
}
