package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

const momentUsage = "`TIME`: an age such as 10m, or a time such as 2026-01-31T12:00:00Z"

func traceCommand() *cli.Command {
	return apiCommand("trace KEY", "tell what has happened to the messages with a key", browseFlags(
		&cli.StringFlag{Name: "queue", Usage: "look only in `QUEUE`"},
		&cli.StringFlag{Name: "since", Usage: "only messages that arrived from this " + momentUsage},
		&cli.StringFlag{Name: "until", Usage: "only messages that arrived up to this `TIME`"},
	), func(c *call) error {
		query := c.query("queue", "since", "until")
		query.Set("key", c.args[0])
		page, err := c.page(c.inVHost("history"), query)
		if err != nil {
			return err
		}
		return c.show(page, func(p *printer) {
			stories := objects(page["items"])
			for _, story := range stories {
				printStory(p, story)
			}
			if page["next"] != nil {
				p.linef("There may be more: add --after %s", page["next"])
			} else if len(stories) == 0 {
				p.linef("No history has this key. A queue keeps one only with x-history-age, and only for that long.")
			}
		})
	})
}

func printStory(p *printer, s apiclient.Object) {
	p.linef("Message %s in queue %s: exchange %s, key %s, %s bytes", s["seq"], s["queue"], s["exchange"], s["routing_key"], s["payload_bytes"])
	keys, _ := s["keys"].(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(keys)) {
		p.linef("  %s %s", name, keys[name])
	}
	events := objects(s["events"])
	for i, e := range events {
		if omitted := s["events_omitted"]; i == len(events)/2 && omitted != json.Number("0") {
			p.linef("  and %s more events", omitted)
		}
		if details := eventDetails(e); details != "" {
			p.linef("  %s\t%s\t%s", preciseTime(e["time"]), e["kind"], details)
		} else {
			p.linef("  %s\t%s", preciseTime(e["time"]), e["kind"])
		}
	}
	if s["incomplete"] == true {
		p.linef("  Events may be missing.")
	} else if s["gone"] == false {
		p.linef("  It is still in the queue.")
	}
	if s["payload_encoding"] == "base64" {
		p.linef("  body in base64: %s", s["payload"])
	} else if s["payload"] != nil {
		p.linef("  body: %s", s["payload"])
	}
	p.linef("")
}

func eventDetails(e apiclient.Object) string {
	var details []string
	to, _ := e["to"].([]any)
	for _, queue := range to {
		details = append(details, "to "+cell(queue))
	}
	for _, name := range []string{"from", "reason", "user", "consumer", "connection"} {
		if e[name] != nil {
			details = append(details, name+" "+cell(e[name]))
		}
	}
	if e["due_at"] != nil {
		details = append(details, "due "+preciseTime(e["due_at"]))
	}
	return strings.Join(details, ", ")
}

func preciseTime(ms any) string {
	n, _ := ms.(json.Number)
	since1970, _ := n.Int64() // the broker sends whole numbers
	return time.UnixMilli(since1970).Format("2006-01-02T15:04:05.000Z07:00")
}

func resendCommand() *cli.Command {
	return apiCommand("resend QUEUE NUMBER", "put the message that trace shows under a number into its queue again", []cli.Flag{vhostFlag()}, func(c *call) error {
		seq, err := strconv.ParseUint(c.args[1], 10, 63)
		if err != nil {
			return fmt.Errorf("%q is not a message's number", c.args[1])
		}
		var answer apiclient.Object
		if err := c.api.Do(c.ctx, http.MethodPost, c.inVHost("history", "resend"), apiclient.Object{"queue": c.args[0], "seq": seq}, &answer); err != nil {
			return err
		}
		return c.show(answer, func(p *printer) { p.linef("Sent again.") })
	})
}
