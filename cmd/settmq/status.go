package main

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

func statusCommand() *cli.Command {
	return apiCommand("status", "show a broker's version, totals, rates and alarms", nil, func(c *call) error {
		var o apiclient.Object
		if err := c.api.Get(c.ctx, "overview", &o); err != nil {
			return err
		}
		count := func(path string) any {
			if value := o.At(path); value != nil {
				return value
			}
			return 0
		}
		return c.show(o, func(p *printer) {
			p.linef("Broker\t%s %s, %s", o["product_name"], o["product_version"], o["cluster_name"])
			for _, kind := range []string{"Connections", "Channels", "Consumers", "Exchanges", "Queues"} {
				p.row(kind, count("object_totals."+strings.ToLower(kind)))
			}
			p.linef("Messages\t%s ready, %s unacknowledged", count("queue_totals.messages_ready"), count("queue_totals.messages_unacknowledged"))
			if kept := fmt.Sprint(count("queue_totals.messages_in_streams")); kept != "0" {
				p.linef("In streams\t%s of the ready messages", kept)
			}
			p.linef("Per second\t%s published, %s delivered, %s acknowledged", count("message_stats.publish_details.rate"),
				count("message_stats.deliver_get_details.rate"), count("message_stats.ack_details.rate"))
			alarms, known := o["alarms"].([]any)
			if known && len(alarms) == 0 {
				p.row("Alarms", "none")
			}
			for _, alarm := range objects(alarms) {
				p.linef("Alarm\t%s: %s", alarm["source"], alarm["reason"])
			}
		})
	})
}
