package main

import (
	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/broker"
)

func monitoringFlags(c *broker.Config) []cli.Flag {
	const category = "Monitoring:"
	return []cli.Flag{
		textFlag(category, "prometheus-addr", "", &c.PrometheusAddr, "serve metrics with no login on `HOST:PORT`, as RabbitMQ does on port 15692"),
		textFlag(category, "prometheus-tls-addr", "", &c.PrometheusTLSAddr, "serve the same over TLS on `HOST:PORT`"),
		boolFlag(category, "prometheus-per-object", &c.PrometheusPerObject, "have /metrics there list each queue, exchange, channel and connection"),
		textFlag(category, "event-vhost", "", &c.EventVHost, "offer amq.rabbitmq.event in the vhost `NAME`, also to users who lack the tag monitoring"),
	}
}
