package main

import (
	"net/http"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

func explainCommand() *cli.Command {
	return apiCommand("explain EXCHANGE KEY", "show where a message would go, or why nowhere", []cli.Flag{vhostFlag(), headerFlag()}, func(c *call) error {
		route, err := c.explain()
		if err != nil {
			return err
		}
		return c.show(route, func(p *printer) {
			delayedBy, _ := route["delayed_by"].([]any)
			for _, step := range objects(route["steps"]) {
				if !slices.Contains(delayedBy, step["exchange"]) {
					printStep(p, step)
				}
			}
			if route["routed"] != true {
				p.linef("Not routed: %s", route["reason"])
				return
			}
			if queues, _ := route["queues"].([]any); len(queues) > 0 {
				p.linef("Routed to "+strings.TrimSuffix(strings.Repeat("%s, ", len(queues)), ", "), queues...)
			}
			if delayedBy != nil {
				p.linef("Delayed: %s", route["reason"])
			}
		})
	})
}

func (c *call) explain() (route apiclient.Object, err error) {
	path := c.inVHost("exchanges", exchangeName(c.args[0]), "explain")
	err = c.api.Do(c.ctx, http.MethodPost, path, apiclient.Object{"routing_key": c.args[1], "headers": c.fields("header")}, &route)
	return route, err
}

func printStep(p *printer, step apiclient.Object) {
	p.linef("Exchange %s (%s)", step["exchange"], step["type"])
	matched := objects(step["matched"])
	for _, b := range matched {
		if cell(b["arguments"]) == "{}" {
			p.linef("  %s\t-> %s %s", b["routing_key"], b["destination_type"], b["destination"])
		} else {
			p.linef("  %s %s\t-> %s %s", b["routing_key"], b["arguments"], b["destination_type"], b["destination"])
		}
	}
	for _, b := range objects(step["refused"]) {
		p.linef("  %s\tnot to %s %s, whose selector is not true: %s", b["routing_key"], b["destination_type"], b["destination"], b["selector"])
	}
	switch {
	case step["alternate_missing"] == true:
		p.linef("  no binding matches, and its alternate exchange %s does not exist", step["alternate"])
	case step["alternate"] != nil:
		p.linef("  no binding matches -> alternate exchange %s", step["alternate"])
	case len(matched) == 0 && step["exchange"] != "" && step["exchange"] != "amq.default":
		p.linef("  no binding matches")
	}
}
