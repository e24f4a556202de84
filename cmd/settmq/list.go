package main

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

// listColumns has the columns of each kind of list. One that starts with "?" is
// shown only if some row has something in it.
func listColumns() map[string]string {
	const policy = "vhost name pattern apply-to priority definition"
	return map[string]string{
		"queues": "vhost name type messages_ready:ready messages_unacknowledged:unacked ?messages_retrying:retrying " +
			"?messages_waiting_for_key:waiting ?held_keys:held ?messages_waiting_for_room:moving ?message_stats.duplicate:duplicates " +
			"consumers ?oldest_message_age_ms:oldest ?policy",
		"exchanges":         "vhost name type durable ?auto_delete ?internal ?messages_delayed:delayed ?messages_undecided:undecided ?messages_unanswered:unanswered ?policy",
		"bindings":          "vhost source destination_type:to destination routing_key:key ?arguments",
		"connections":       "name ?client_properties.connection_name:client ?client_properties.client_id:id protocol user vhost state channels",
		"channels":          "name user vhost consumer_count:consumers prefetch_count:prefetch messages_unacknowledged:unacked",
		"consumers":         "queue.vhost:vhost queue.name:queue consumer_tag:tag channel_details.name:channel prefetch_count:prefetch ack_required:acks",
		"vhosts":            "name ?messages ?description",
		"users":             "name tags",
		"permissions":       "user vhost configure write read",
		"policies":          policy,
		"operator-policies": policy,
		"nodes":             "name running ?cluster.role:role ?cluster.address:address ?cluster.lag:lag uptime mem_used:memory disk_free",
		"shovels": "vhost name state src_uri:from ?src_queue:queue ?src_exchange:exchange dest_uri:to ?dest_queue:queue ?dest_exchange:exchange " +
			"forwarded ?pending ?reason",
		"federation-links": "vhost ?exchange ?queue upstream uri status forwarded id ?error ?blocked",
		"unroutable":       "at count vhost exchange routing_key:key ?headers payload_bytes:bytes mandatory user connection origin ?queue reason",
	}
}

func listCommand() *cli.Command {
	kinds := strings.Join(slices.Sorted(maps.Keys(listColumns())), ", ")
	command := apiCommand("list KIND", "list queues, exchanges, connections, unroutable messages and more", []cli.Flag{
		textFlag("", "vhost", "", nil, "list only the vhost `NAME`"),
		&cli.StringFlag{Name: "columns", Usage: "show the `FIELDS` of the API's objects, such as name,message_stats.publish"},
		&cli.StringFlag{Name: "search", Usage: "list only what has `TEXT` in its name, or for a connection in its user or client"},
		&cli.StringFlag{Name: "trouble", Usage: "list only the queues with a `KIND` of trouble: backlog, no_consumer, growing, old or held_keys"},
	}, func(c *call) error {
		if listColumns()[c.args[0]] == "" {
			return fmt.Errorf("cannot list %q; the kinds are %s", c.args[0], kinds)
		}
		return c.list(c.args[0])
	})
	command.Description = "KIND is one of: " + kinds + "."
	return command
}

func (c *call) list(kind string) error {
	vhost := c.String("vhost")
	path := apiclient.Within(kind, vhost)
	switch {
	case kind == "nodes" || kind == "users" || kind == "vhosts":
		path = kind
	case vhost != "" && (kind == "connections" || kind == "channels" || kind == "permissions"):
		path = apiclient.Path("vhosts", vhost, kind)
	}
	query, err := c.listFilters(kind)
	if err != nil {
		return err
	}
	var rows []apiclient.Object
	if err := c.api.Get(c.ctx, path+query, &rows); err != nil {
		return err
	}
	columns := filledColumns(rows, listColumns()[kind])
	if chosen := c.String("columns"); chosen != "" {
		columns = strings.Split(chosen, ",")
	}
	return c.show(rows, func(p *printer) { p.table(rows, columns) })
}

// listFilters refuses a filter that the kind's list would pass over.
func (c *call) listFilters(kind string) (string, error) {
	query := url.Values{}
	switch search := c.String("search"); {
	case search == "":
	case kind == "connections":
		query.Set("search", search)
	case kind == "queues" || kind == "exchanges" || kind == "channels" || kind == "vhosts" || kind == "users":
		query.Set("name", search)
	default:
		return "", errors.New("--search is for queues, exchanges, connections, channels, vhosts and users")
	}
	if trouble := c.String("trouble"); trouble != "" {
		if kind != "queues" {
			return "", errors.New("--trouble is for queues")
		}
		query.Set("trouble", trouble)
	}
	return "?" + query.Encode(), nil
}

func filledColumns(rows []apiclient.Object, all string) (columns []string) {
	for column := range strings.FieldsSeq(all) {
		column, optional := strings.CutPrefix(column, "?")
		path, _, _ := strings.Cut(column, ":")
		filled := func(row apiclient.Object) bool {
			return !slices.Contains([]string{"-", `""`, "0", "false", "{}", "[]"}, cell(row.At(path)))
		}
		if !optional || slices.ContainsFunc(rows, filled) {
			columns = append(columns, column)
		}
	}
	return columns
}
