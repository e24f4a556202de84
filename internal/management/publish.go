package management

import (
	"encoding/base64"
	"fmt"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/session"
)

// publish answers once the message is as safe as a confirm would say.
func (s *Server) publish(r *request) error {
	opened, err := r.session()
	if err != nil {
		return err
	}
	if err := opened.Admit(); err != nil {
		return err
	}
	offer := session.Offer{Exchange: r.exchangeName("exchange")}
	var payload []byte
	err = r.readUpTo(2*s.config.Broker.MaxMessageSize()+maxBodyBytes, func(o *definitions.Object) {
		o.Require("routing_key", "payload", "payload_encoding")
		offer.RoutingKey, payload = readRoutingKey(o), readPayload(o)
		o.Nested("properties", func(o *definitions.Object) { offer.Properties = readProperties(o) })
	})
	if err != nil {
		return err
	}
	p, err := opened.Publish(offer, payload)
	if err != nil {
		return missingAs("exchange_not_found", err)
	}
	if p.Refused {
		return badRequest("Unable to publish message. Check queue limits.")
	}
	answer := object{"routed": !p.Unroutable}
	if p.Duplicate || opened.Duplicates() > 0 {
		route, _ := r.vhost.Explain(p.Message) // an exchange that has gone meanwhile leads nowhere
		answer["duplicate"], answer["taken"] = true, !p.Unroutable && len(route.Queues)+len(route.HeldBy) > opened.Duplicates()
	}
	return r.ok(answer)
}

func readRoutingKey(o *definitions.Object) string {
	key := o.Text("routing_key")
	if len(key) > 255 {
		o.Fail(fmt.Errorf("routing_key has at most 255 bytes, not %d", len(key)))
	}
	return key
}

func readPayload(o *definitions.Object) []byte {
	switch text, encoding := o.Bytes("payload"), o.Text("payload_encoding"); encoding {
	case "string":
		return text
	case "base64":
		body, err := base64.StdEncoding.AppendDecode(nil, text)
		if err != nil {
			o.Fail(fmt.Errorf("payload: %w", err))
		}
		return body
	default:
		o.Fail(fmt.Errorf("payload_encoding must be string or base64, not %.40q", encoding))
		return nil
	}
}
