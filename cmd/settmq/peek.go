package main

import (
	"encoding/json"
	"maps"
	"net/url"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

func browseFlags(more ...cli.Flag) []cli.Flag {
	return append(more, vhostFlag(),
		&cli.UintFlag{Name: "count", Value: 10, Usage: "show `N` messages"},
		&cli.StringFlag{Name: "after", Usage: "go on from the `CURSOR` that the last page ended with"},
		&cli.UintFlag{Name: "truncate", Value: 2000, Usage: "show at most `N` bytes of each body"},
	)
}

func peekCommand() *cli.Command {
	return apiCommand("peek QUEUE", "show a queue's ready messages without changing anything", browseFlags(
		&cli.Uint64Flag{Name: "offset", Usage: "start at the message with this `NUMBER`, which in a stream is its offset", DefaultText: "the first"},
		&cli.StringFlag{Name: "since", Usage: "only messages that arrived from this " + momentUsage},
		&cli.StringFlag{Name: "key", Usage: "only messages with this `KEY`: a message id, correlation id, trace id or history header"},
		&cli.StringFlag{Name: "selector", Usage: "only messages that match this `CONDITION`, such as \"total > 100\""},
	), func(c *call) error {
		return c.browse(c.inVHost("queues", c.args[0], "messages"), c.query("offset", "since", "key", "selector"))
	})
}

// query returns those of the named flags that have a value.
func (c *call) query(flags ...string) url.Values {
	query := url.Values{}
	for _, name := range flags {
		if value := c.String(name); value != "" {
			query.Set(name, value)
		}
	}
	return query
}

// page returns the page that browseFlags ask for. It goes on past those that a long search
// has left empty.
func (c *call) page(path string, query url.Values) (apiclient.Object, error) {
	maps.Copy(query, c.query("count", "after", "truncate"))
	for {
		var page apiclient.Object
		err := c.api.Get(c.ctx, path+"?"+query.Encode(), &page)
		next, more := page["next"].(string)
		if err != nil || !more || len(objects(page["items"])) > 0 {
			return page, err
		}
		query.Set("after", next)
	}
}

// browse shows one page of messages.
func (c *call) browse(path string, query url.Values) error {
	page, err := c.page(path, query)
	if err != nil {
		return err
	}
	return c.show(page, func(p *printer) {
		messages := objects(page["items"])
		for _, m := range messages {
			printMessage(p, m)
		}
		if page["next"] != nil {
			p.linef("There may be more: add --after %s", page["next"])
		} else if len(messages) == 0 {
			p.linef("No messages.")
		}
	})
}

func printMessage(p *printer, m apiclient.Object) {
	p.linef("Message %s: exchange %s, key %s, %s bytes", m["seq"], m["exchange"], m["routing_key"], m["payload_bytes"])
	for _, name := range []string{"enqueued_at", "expires_at", "due_at", "next_check_at", "checks", "delivery_count"} {
		if n, ok := m[name].(json.Number); ok && n != "0" {
			p.linef("  %s\t%s", name, withUnit(name, n))
		}
	}
	if m["unanswered"] == true {
		p.linef("  unanswered\tit has had its last check")
	}
	properties, _ := m["properties"].(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		if name != "headers" {
			p.linef("  %s\t%s", name, properties[name])
		}
	}
	headers, _ := properties["headers"].(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		p.linef("  header %s\t%s", name, headers[name])
	}
	if m["payload_encoding"] == "base64" {
		p.linef("  body in base64\t%s\n", m["payload"])
	} else {
		p.linef("  body\t%s\n", m["payload"])
	}
}
