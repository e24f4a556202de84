package node

import (
	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/listener"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/stomp"
)

func (c *Config) stompServices() []service {
	plain := service{
		name: "stomp", listed: "stomp", secureListed: "stomp/ssl", addr: c.STOMPAddr, secureAddr: c.STOMPSAddr,
		protocols: func(b *session.Broker) []listener.Protocol {
			config := stomp.Config{Broker: b, Logger: c.Logger, Server: c.ProductName + "/" + definitions.RabbitMQVersion, DefaultVHost: c.DefaultVHost}
			return []listener.Protocol{{Server: stomp.NewServer(config)}}
		},
		refusal: stomp.Refusal, unavailable: stomp.Unavailable,
	}
	return []service{plain, plain.overWebSocket(c.WebSTOMPAddr, c.WebSTOMPSAddr, stomp.Subprotocols())}
}
