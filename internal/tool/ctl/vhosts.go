package ctl

import (
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

const vhostOptions = "description= tags= default-queue-type="

var vhostCommands = []command{
	{synopsis: "list_vhosts [COLUMN...]", run: listing{
		banner: "Listing vhosts ...", path: "vhosts", usual: "name",
		columns: append(plainColumns("name description tags default_queue_type protected_from_deletion tracing"),
			column{name: "cluster_state", convert: asPairs(func(node string) string { return node })}),
	}.run},
	{synopsis: "add_vhost VHOST", options: vhostOptions, banner: `Adding vhost "{1}" ...`, run: func(c *call) error {
		return c.done(c.updateVHost(c.args[0], c.metadata(), nil))
	}},
	{synopsis: "update_vhost_metadata VHOST", options: vhostOptions + " protected-from-deletion", banner: `Updating metadata of vhost "{1}" ...`, run: func(c *call) error {
		err := c.updateVHost(c.args[0], c.metadata(), noVHost(c.args[0]))
		if _, given := c.options["protected-from-deletion"]; given && err == nil {
			return c.protect(c.has("protected-from-deletion"))
		}
		return c.done(err)
	}},
	{synopsis: "set_vhost_tags VHOST [TAG...]", run: func(c *call) error {
		c.options["tags"] = strings.Join(c.args[1:], ", ")
		c.banner(`Setting tags for virtual host "{1}" to [{tags}] ...`)
		return c.done(c.updateVHost(c.args[0], object{"tags": c.args[1:]}, failf(exitData, `Virtual host "%s" does not exist`, c.args[0])))
	}},
	{synopsis: "delete_vhost VHOST", banner: `Deleting vhost "{1}" ...`, run: func(c *call) error {
		err := c.delete("vhosts", c.args[0])
		if e, ok := errors.AsType[*apiclient.Error](err); ok && e.Status == http.StatusPreconditionFailed {
			return failf(exitData, "Cannot delete this virtual host: it is protected from deletion. To lift the protection, inspect and update its metadata")
		}
		return c.done(ifMissing(err, noVHost(c.args[0])))
	}},
	{
		synopsis: "enable_vhost_deletion_protection VHOST", banner: `Protecting virtual host "{1}" from removal by updating its metadata...`,
		run: func(c *call) error { return c.protect(true) },
	},
	{
		synopsis: "disable_vhost_deletion_protection VHOST", banner: `Removing deletion protection from virtual host "{1}" by updating its metadata...`,
		run: func(c *call) error { return c.protect(false) },
	},
	{synopsis: "trace_on", banner: `Starting tracing for vhost "{vhost}" ...`, run: func(c *call) error { return c.trace(true, "enabled") }},
	{synopsis: "trace_off", banner: `Stopping tracing for vhost "{vhost}" ...`, run: func(c *call) error { return c.trace(false, "disabled") }},
}

func (c *call) metadata() object {
	changes := object{}
	for option := range strings.FieldsSeq(strings.ReplaceAll(vhostOptions, "=", "")) {
		if value, given := c.options[option]; given {
			changes[strings.ReplaceAll(option, "-", "_")] = value
		}
	}
	return changes
}

// updateVHost keeps what is not in changes, which the API would clear. It creates a vhost that
// does not exist, unless there is an error for that.
func (c *call) updateVHost(name string, changes object, missing error) error {
	present := object{}
	if err := ifMissing(c.get(&present, "vhosts", name), missing); err != nil {
		return err
	}
	maps.DeleteFunc(present, func(member string, _ any) bool {
		return !slices.Contains([]string{"description", "tags", "default_queue_type", "tracing"}, member)
	})
	maps.Copy(present, changes)
	return c.put(present, "vhosts", name)
}

func (c *call) protect(on bool) error {
	method := http.MethodDelete
	if on {
		method = http.MethodPost
	}
	err := c.api.Do(c.ctx, method, apiclient.Path("vhosts", c.args[0], "deletion", "protection"), nil, nil)
	return c.done(ifMissing(err, noVHost(c.args[0])))
}

func (c *call) trace(on bool, word string) error {
	if err := c.updateVHost(c.vhost(), object{"tracing": on}, noVHost(c.vhost())); err != nil {
		return err
	}
	return c.say(nil, "Trace %s for vhost %s", word, c.vhost())
}
