package main

import (
	"errors"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/broker"
	"github.com/settmq/settmq/internal/mqtt"
)

func mqttFlags(c *broker.Config) []cli.Flag {
	const category, expiry = "MQTT:", "mqtt-max-session-expiry"
	return append(listenerFlags(category, "MQTT", &c.MQTTAddr, &c.MQTTSAddr, &c.WebMQTTAddr, &c.WebMQTTSAddr),
		textFlag(category, "mqtt-exchange", mqtt.DefaultExchange, &c.MQTTExchange, "publish and subscribe through the topic exchange `NAME`"),
		&cli.DurationFlag{
			Category: category, Name: expiry, EnvVars: env(expiry), Value: mqtt.DefaultMaxSessionExpiry, Destination: &c.MQTTMaxSessionExpiry,
			Usage: "keep a session for at most `DURATION` after its connection has ended",
			Action: func(_ *cli.Context, d time.Duration) error {
				if d < time.Second { // 0 would stand for the default
					return errors.New("the longest MQTT session expiry must be at least 1s")
				}
				return nil
			},
		},
	)
}
