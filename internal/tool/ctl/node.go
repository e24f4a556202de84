package ctl

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/settmq/settmq/internal/control"
	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/tool/apiclient"
)

const (
	startTimeout = 5 * time.Minute
	running      = "RabbitMQ on node %s is fully booted and running"
	notRunning   = "RabbitMQ on node %s is not running or has not fully booted yet (check with is_booting)"
)

var nodeCommands = []command{
	{synopsis: "status", options: "unit=", banner: "Status of node {node} ...", timeout: time.Minute, run: status},
	{synopsis: "cluster_status", banner: "Cluster status of node {node} ...", timeout: time.Minute, run: clusterStatus},
	{
		synopsis: "ping", timeout: time.Minute, run: func(c *call) error { return c.say(nil, "Ping succeeded") },
		banner: "Will ping {node}. This only checks if the OS process is running and registered with epmd. Timeout: {timeout}000 ms.",
	},
	{synopsis: "version", offline: true, run: func(c *call) error { return c.say(nil, definitions.RabbitMQVersion) }},
	{synopsis: "server_version", banner: "Asking node {node} for its RabbitMQ version...", run: func(c *call) error {
		return c.say(object{"result": "ok", "value": definitions.RabbitMQVersion}, definitions.RabbitMQVersion)
	}},
	{synopsis: "check_running", banner: "Checking if RabbitMQ is running on node {node} ...", run: func(c *call) error {
		if err := c.serving(); err != nil {
			return fmt.Errorf(notRunning+": %w", c.node.Name, err)
		}
		return c.say(nil, running, c.node.Name)
	}},
	{synopsis: "is_running", banner: "Asking node {node} for its status ...", run: func(c *call) error {
		return c.answer(c.serving() == nil, running, notRunning)
	}},
	{synopsis: "is_booting", banner: "Asking node {node} for its boot status ...", run: func(c *call) error {
		return c.answer(c.serving() != nil, "RabbitMQ on node %s is booting",
			"RabbitMQ on node %s is fully booted (check with is_running), stopped or has not started booting yet")
	}},

	{synopsis: "await_startup", offline: true, timeout: startTimeout, run: func(c *call) error { return c.done(c.await(c.serving)) }},
	{synopsis: "wait [PIDFILE]", options: "pid=", offline: true, timeout: 10 * time.Second, run: func(c *call) error {
		if err := c.await(c.serving); err != nil || c.quiet() {
			return err
		}
		return c.say(nil, "Applications 'rabbit_and_plugins' are running on node '%s'", c.node.Name)
	}},
	{
		synopsis: "await_online_nodes COUNT", offline: true, timeout: startTimeout, run: awaitOnlineNodes,
		banner: "Will wait for at least {1} nodes to join the cluster of {node}. Timeout: {timeout} seconds.",
	},
	{
		synopsis: "await_online_quorum_plus_one", timeout: 2 * time.Minute, run: awaitQuorumPlusOne,
		banner: "Will wait for a quorum + 1 of nodes to be online for all quorum queues and streams for {timeout} seconds...",
	},

	{synopsis: "start_app", banner: "Starting node {node} ...", timeout: startTimeout, run: func(c *call) error { return c.done(c.await(c.serving)) }},
	{synopsis: "stop [PIDFILE]", options: "idempotent", banner: "Stopping and halting node {node} ...", offline: true, run: stop},
	{synopsis: "shutdown", options: "wait", offline: true, timeout: 2 * time.Minute, run: stop},
	{synopsis: "enable_feature_flag NAME", options: "opt-in experimental", run: enableFeatureFlag},
}

// serving returns why the node cannot serve clients, or nil.
func (c *call) serving() error { return c.get(nil, "health", "checks", "live") }

func (c *call) answer(yes bool, ifYes, ifNo string) error {
	line := fmt.Sprintf(ifNo, c.node.Name)
	if yes {
		line = fmt.Sprintf(ifYes, c.node.Name)
	}
	return c.say(object{"result": yes, "message": line}, "%s", line)
}

type member struct {
	Name    string
	Running bool
}

func (c *call) members() (all, online []string, err error) {
	var members []member
	err = c.get(&members, "nodes")
	for _, m := range members {
		all = append(all, m.Name)
		if m.Running {
			online = append(online, m.Name)
		}
	}
	return all, online, err
}

func awaitOnlineNodes(c *call) error {
	wanted, err := strconv.Atoi(c.args[0])
	if err != nil {
		return c.misuse("COUNT is a whole number.")
	}
	return c.done(c.await(func() error {
		_, online, err := c.members()
		if err == nil && len(online) < wanted {
			return fmt.Errorf("only %d nodes are online", len(online))
		}
		return err
	}))
}

func awaitQuorumPlusOne(c *call) error {
	if c.node.Clustered {
		return c.done(c.await(func() error { return c.get(nil, "health", "checks", "node-is-quorum-critical") }))
	}
	if c.quiet() {
		return c.done(nil)
	}
	return c.say(nil, "Target node seems to be the only one in a single node cluster, the command does not apply")
}

// stop returns once the broker has closed its store, which is when the answer ends.
func stop(c *call) error {
	answer, err := c.api.Open(c.ctx, http.MethodPost, control.StopPath, nil)
	if errors.Is(err, apiclient.ErrNoBroker) && c.has("idempotent") {
		return c.done(nil)
	}
	if err != nil {
		return err
	}
	if c.options["wait"] != "false" {
		_, err = io.Copy(io.Discard, answer)
	}
	return c.done(errors.Join(err, answer.Close()))
}

func enableFeatureFlag(c *call) error {
	if c.args[0] == "all" { // they are all on
		c.banner("Enabling all feature flags ...")
		return c.done(nil)
	}
	c.banner(`Enabling feature flag "{1}" ...`)
	err := c.put(object{}, "feature-flags", c.args[0], "enable")
	if e, ok := errors.AsType[*apiclient.Error](err); ok && e.Status == http.StatusBadRequest {
		return failf(exitUsage, "This feature flag is not supported by node %s", c.node.Name)
	}
	return c.done(err)
}
