package node

import (
	"github.com/settmq/settmq/internal/listener"
	"github.com/settmq/settmq/internal/mqtt"
	"github.com/settmq/settmq/internal/session"
)

// mqttServices returns the rows of services for MQTT, plain and over WebSocket.
func (c *Config) mqttServices() []service {
	plain := service{
		name: "mqtt", listed: "mqtt", secureListed: "mqtt/ssl", addr: c.MQTTAddr, secureAddr: c.MQTTSAddr,
		protocols: func(b *session.Broker) []listener.Protocol {
			return []listener.Protocol{{Server: mqtt.NewServer(mqtt.Config{
				Broker: b, Logger: c.Logger, VHost: c.DefaultVHost, Exchange: c.MQTTExchange, MaxSessionExpiry: c.MQTTMaxSessionExpiry,
			})}}
		},
		refusal: mqtt.Unavailable, unavailable: mqtt.Unavailable,
	}
	return []service{plain, plain.overWebSocket(c.WebMQTTAddr, c.WebMQTTSAddr, listener.Subprotocols{Names: []string{"mqtt", "mqttv3.1"}, Required: true})}
}
