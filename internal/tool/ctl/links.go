package ctl

import "slices"

var linkCommands = []command{
	{synopsis: "shovel_status", banner: "Shovel status on node {node}", run: func(c *call) error {
		var rows []object
		if err := c.get(&rows, "shovels"); err != nil {
			return err
		}
		c.settingsTable(blankIfAbsent(rows, shovelColumns), shovelColumns)
		return nil
	}},
	{synopsis: "restart_shovel NAME", banner: "Restarting dynamic Shovel {1} in virtual host {vhost}", run: func(c *call) error {
		return c.done(ifMissing(c.delete("shovels", "vhost", c.vhost(), c.args[0], "restart"), c.noShovel()))
	}},
	{synopsis: "delete_shovel NAME", options: "force", banner: "Deleting shovel {1} in vhost {vhost}", run: func(c *call) error {
		return c.done(ifMissing(c.delete("shovels", "vhost", c.vhost(), c.args[0]), c.noShovel()))
	}},

	{synopsis: "federation_status", options: "only-down", run: func(c *call) error {
		path, which := []string{"federation-links"}, ""
		if c.has("only-down") {
			path, which = append(path, "state", "down"), "which are down "
		}
		c.banner("Listing federation links " + which + "on node {node}...")
		var rows []object
		if err := c.get(&rows, path...); err != nil {
			return err
		}
		c.settingsTable(blankIfAbsent(rows, federationColumns), federationColumns)
		return nil
	}},
	{synopsis: "restart_federation_link ID", banner: "Restarting federation link {1} on node {node}", run: func(c *call) error {
		var rows []object
		if err := c.get(&rows, "federation-links"); err != nil {
			return err
		}
		i := slices.IndexFunc(rows, func(o object) bool { return o["id"] == c.args[0] })
		if i < 0 {
			return failf(exitUnavailable, "Link with the given ID was not found")
		}
		return c.done(c.delete("federation-links", "vhost", cellText(rows[i]["vhost"]), c.args[0], c.node.Name, "restart"))
	}},
}

var (
	shovelColumns = append(plainColumns("name vhost type state"),
		column{name: "source", from: "src_uri"}, column{name: "source_protocol", from: "src_protocol"},
		column{name: "source_queue", from: "src_queue"}, column{name: "source_exchange", from: "src_exchange"},
		column{name: "source_exchange_key", from: "src_exchange_key"},
		column{name: "destination", from: "dest_uri"}, column{name: "destination_protocol", from: "dest_protocol"},
		column{name: "destination_queue", from: "dest_queue"}, column{name: "destination_exchange", from: "dest_exchange"},
		column{name: "destination_exchange_key", from: "dest_exchange_key"},
		column{name: "forwarded"}, column{name: "pending"}, column{name: "remaining"}, column{name: "remaining_unacked"},
		column{name: "last_changed", from: "timestamp"}, column{name: "termination_reason", from: "reason"},
	)
	federationColumns = append(plainColumns("id vhost type exchange upstream_exchange queue upstream_queue upstream uri status error"),
		column{name: "last_changed", from: "timestamp"})
)

func blankIfAbsent(rows []object, columns []column) []object {
	for _, o := range rows {
		for _, col := range columns {
			if o[col.source()] == nil {
				o[col.source()] = ""
			}
		}
	}
	return rows
}

func (c *call) noShovel() error {
	return failf(exitUnavailable, "Shovel with the given name was not found on the target node '%s' and/or virtual host '%s'", c.node.Name, c.vhost())
}
