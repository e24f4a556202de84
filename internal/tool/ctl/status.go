package ctl

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/settmq/settmq/internal/definitions"
)

var units = map[string]float64{"bytes": 1, "kb": 1e3, "kilobytes": 1e3, "mb": 1e6, "megabytes": 1e6, "gb": 1e9, "gigabytes": 1e9}

// section prints a heading and its lines, as RabbitMQ lays them out.
func (c *call) section(heading string, lines ...string) {
	c.println(heading)
	c.println("")
	if len(lines) == 0 {
		lines = []string{"(none)"}
	}
	for _, line := range append(lines, "") {
		c.println(line)
	}
}

func (c *call) alarmObjects() []object {
	all := []object{}
	for _, source := range slices.Sorted(maps.Keys(c.node.Alarms)) {
		all = append(all, object{"type": "resource_limit", "resource": source, "node": c.node.Name})
	}
	return all
}

// status leaves out what is about Erlang. It fails on a node that serves no clients, since
// many probes are nothing but this command.
func status(c *call) error {
	unit := strings.ToLower(cmp.Or(c.options["unit"], "gb"))
	if units[unit] == 0 {
		return c.misuse("the unit is bytes, kb, mb or gb.")
	}
	var overview struct {
		Totals struct{ Connections, Queues int } `json:"object_totals"`
	}
	var vhosts []object
	if err := cmp.Or(c.serving(), c.get(&overview, "overview"), c.api.Get(c.ctx, "vhosts?columns=name", &vhosts)); err != nil {
		return err
	}
	n, totals := &c.node, overview.Totals
	if c.wantsJSON() {
		return c.say(object{
			"pid": n.PID, "uptime": int(n.Uptime.Seconds()), "is_under_maintenance": false, "rabbitmq_version": definitions.RabbitMQVersion,
			"product_name": "settmq", "product_version": n.Version, "active_plugins": c.runningPlugins(), "data_directory": n.DataDir,
			"alarms": c.alarmObjects(), "listeners": c.listenerObjects(), "disk_free": n.DiskFree, "disk_free_limit": n.DiskFreeLimit,
			"memory": object{"total": object{"allocated": n.MemoryUsed}, "strategy": "allocated"}, "vm_memory_high_watermark_limit": n.MemoryLimit,
			"file_descriptors": object{"total_used": n.Descriptors, "total_limit": n.DescriptorLimit},
			"totals":           object{"connection_count": totals.Connections, "queue_count": totals.Queues, "virtual_host_count": len(vhosts)},
		}, "")
	}
	size := func(bytes int64) string {
		return strconv.FormatFloat(math.Round(float64(bytes)/units[unit]*1e4)/1e4, 'f', -1, 64) + " " + unit
	}
	plugins := []string{"Enabled plugins:", ""}
	for _, name := range c.runningPlugins() {
		plugins = append(plugins, " * "+name)
	}
	c.section("Runtime", fmt.Sprint("OS PID: ", n.PID), fmt.Sprint("Uptime (seconds): ", int(n.Uptime.Seconds())), "Is under maintenance?: false",
		"Product name: settmq", "Product version: "+n.Version, "RabbitMQ version: "+definitions.RabbitMQVersion, "Node name: "+n.Name)
	c.section("Plugins", plugins...)
	c.section("Data directory", "Node data directory: "+cmp.Or(n.DataDir, "(none)"))
	c.section("Alarms", c.localAlarms()...)
	c.section("Memory", "Total memory used: "+size(n.MemoryUsed), "Memory high watermark setting: "+size(n.MemoryLimit))
	c.section("File Descriptors", fmt.Sprintf("Total: %d, limit: %d", n.Descriptors, n.DescriptorLimit))
	c.section("Free Disk Space", "Low free disk space watermark: "+size(n.DiskFreeLimit), "Free disk space: "+size(n.DiskFree))
	c.section("Totals", fmt.Sprint("Connection count: ", totals.Connections), fmt.Sprint("Queue count: ", totals.Queues), fmt.Sprint("Virtual host count: ", len(vhosts)))
	c.write("Listeners\n\n")
	c.printListeners("Interface")
	return nil
}

// clusterStatus has the alarms and listeners of this node only.
func clusterStatus(c *call) error {
	all, online, err := c.members()
	if err != nil {
		return err
	}
	var cluster struct{ Name string }
	if c.serving() == nil { // with no leader, the members are what there is to tell
		if err := c.get(&cluster, "cluster-name"); err != nil {
			return err
		}
	}
	if c.wantsJSON() {
		return c.say(object{
			"cluster_name": cluster.Name, "disk_nodes": all, "ram_nodes": []string{}, "running_nodes": online, "partitions": object{},
			"alarms": c.alarmObjects(), "listeners": object{c.node.Name: c.listenerObjects()},
		}, "")
	}
	c.section("Basics", "Cluster name: "+cluster.Name)
	c.section("Disk Nodes", all...)
	c.section("Running Nodes", online...)
	c.section("Alarms", c.localAlarms()...)
	c.section("Network Partitions")
	c.write("Listeners\n\n")
	c.printListeners("Node: " + c.node.Name + ", interface")
	return nil
}
