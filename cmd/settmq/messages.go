package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/internal/apiclient"
)

func browseFlags(more ...cli.Flag) []cli.Flag {
	return append(more, vhostFlag(),
		&cli.UintFlag{Name: "count", Value: 10, Usage: "show `N` messages"},
		&cli.StringFlag{Name: "after", Usage: "go on from the `CURSOR` that the last page ended with"},
		&cli.UintFlag{Name: "truncate", Value: 2000, Usage: "show at most `N` bytes of each body"},
	)
}

func peekCommand() *cli.Command {
	return apiCommand("peek QUEUE", "show a queue's ready messages without changing anything", browseFlags(), func(c *call) error {
		return c.browse(c.inVHost("queues", c.args[0], "messages"), url.Values{})
	})
}

// browse shows one page of messages.
func (c *call) browse(path string, query url.Values) error {
	for _, name := range []string{"count", "after", "truncate"} {
		if value := c.String(name); value != "" {
			query.Set(name, value)
		}
	}
	var page apiclient.Object
	if err := c.api.Get(c.ctx, path+"?"+query.Encode(), &page); err != nil {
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
	for _, name := range []string{"enqueued_at", "expires_at", "due_at", "delivery_count"} {
		if n, ok := m[name].(json.Number); ok && n != "0" {
			p.linef("  %s\t%s", name, withUnit(name, n))
		}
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

func replayCommand() *cli.Command {
	return apiCommand("replay QUEUE", "move dead letters back to the queues where they died", []cli.Flag{
		vhostFlag(),
		switchFlag("all", "replay every message"),
		&cli.UintFlag{Name: "count", Usage: "replay the first `N` messages", DefaultText: "none"},
		&cli.StringFlag{Name: "seq", Usage: "replay the messages that peek shows under these `NUMBERS`, such as 4,7"},
		&cli.StringFlag{Name: "reason", Usage: "only those that died for `REASON`: rejected, expired, maxlen or delivery_limit"},
		&cli.StringFlag{Name: "died-in", Usage: "only those that died in `QUEUE`"},
	}, func(c *call) error {
		request, err := c.replayRequest()
		if err != nil {
			return err
		}
		var answer apiclient.Object
		stop := c.progress().while("replaying")
		err = c.api.Do(c.ctx, http.MethodPost, c.inVHost("queues", c.args[0], "replay"), request, &answer)
		stop()
		if err != nil {
			return err
		}
		return c.show(answer, func(p *printer) {
			p.linef("Replayed %s, skipped %s.", answer["replayed"], answer["skipped_count"])
			queues, _ := answer["queues"].(map[string]any)
			for _, name := range slices.Sorted(maps.Keys(queues)) {
				p.linef("  %s to %s", queues[name], name)
			}
			for _, skipped := range objects(answer["skipped"]) {
				p.linef("  message %s: %s", skipped["seq"], skipped["reason"])
			}
		})
	})
}

func (c *call) replayRequest() (apiclient.Object, error) {
	request := apiclient.Object{}
	if c.Bool("all") {
		request["all"] = true
	}
	if c.IsSet("count") {
		request["count"] = c.Uint("count")
	}
	if c.IsSet("seq") {
		var seqs []uint64
		for text := range strings.SplitSeq(c.String("seq"), ",") {
			seq, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
			if err != nil {
				return nil, fmt.Errorf("--seq: %q is not a message's number", text)
			}
			seqs = append(seqs, seq)
		}
		request["seqs"] = seqs
	}
	if len(request) != 1 {
		return nil, errors.New("say which messages with one of --all, --count and --seq")
	}
	for flag, field := range map[string]string{"reason": "reason", "died-in": "queue"} {
		if c.IsSet(flag) {
			request[field] = c.String(flag)
		}
	}
	return request, nil
}

func delayedCommand() *cli.Command {
	settle := func(verb, usage, done string) *cli.Command {
		return apiCommand(verb+" NAME MESSAGE_ID", usage, []cli.Flag{vhostFlag()}, func(c *call) error {
			var answer apiclient.Object
			path := c.inVHost("exchanges", c.args[0], "delayed", verb)
			if err := c.api.Do(c.ctx, http.MethodPost, path, apiclient.Object{"message_id": c.args[1]}, &answer); err != nil {
				return err
			}
			return c.show(answer, func(p *printer) { p.linef("%s %s.", done, answer["count"]) })
		})
	}
	return commandGroup("delayed", "list, cancel or release the messages that wait in an exchange",
		apiCommand("list NAME", "show the messages that wait in the exchange NAME", browseFlags(
			&cli.StringFlag{Name: "message-id", Usage: "show only those with this `ID`"},
		), func(c *call) error {
			query := url.Values{}
			if c.IsSet("message-id") {
				query.Set("message_id", c.String("message-id"))
			}
			return c.browse(c.inVHost("exchanges", c.args[0], "delayed"), query)
		}),
		settle("cancel", "drop the messages with an id from the exchange NAME", "Cancelled"),
		settle("release", "route the messages with an id in the exchange NAME now", "Released"),
	)
}

func groupsCommand() *cli.Command {
	return commandGroup("groups", "list, rewind or delete a stream's consumer groups",
		apiCommand("list STREAM", "show each group's position and lag", []cli.Flag{vhostFlag()}, func(c *call) error {
			var groups []apiclient.Object
			if err := c.api.Get(c.ctx, c.inVHost("queues", c.args[0], "groups"), &groups); err != nil {
				return err
			}
			return c.show(groups, func(p *printer) { p.table(groups, []string{"name", "offset", "lag", "consumers", "unacked"}) })
		}),
		apiCommand("rewind STREAM GROUP OFFSET", "move a group to an offset, or to first, last or next", []cli.Flag{vhostFlag()}, func(c *call) error {
			body := apiclient.Object{"offset": c.args[2]}
			if n, err := strconv.ParseUint(c.args[2], 10, 64); err == nil {
				body["offset"] = n
			}
			return c.change(http.MethodPost, c.inVHost("queues", c.args[0], "groups", c.args[1], "rewind"), body)
		}),
		apiCommand("delete STREAM GROUP", "forget a group's position", []cli.Flag{vhostFlag()}, func(c *call) error {
			return c.change(http.MethodDelete, c.inVHost("queues", c.args[0], "groups", c.args[1]), nil)
		}),
	)
}
