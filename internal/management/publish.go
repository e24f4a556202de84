package management

import (
	"cmp"
	"encoding/base64"
	"fmt"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/vhost"
)

// publish answers once the message is as safe as a confirm would say.
func (s *Server) publish(r *request) error {
	session, err := r.session()
	if err != nil {
		return err
	}
	if err := s.checkNoAlarm(); err != nil {
		return err
	}
	offer := vhost.Offer{Exchange: r.exchangeName("exchange")}
	var payload []byte
	err = r.readUpTo(2*s.registry.MaxMessageSize()+maxBodyBytes, func(o *definitions.Object) {
		o.Require("routing_key", "payload", "payload_encoding")
		offer.RoutingKey, payload = readRoutingKey(o), readPayload(o)
		o.Nested("properties", func(o *definitions.Object) { offer.Properties = readProperties(o) })
	})
	if err != nil {
		return err
	}
	offer.BodySize, offer.Room = uint64(len(payload)), len(payload)
	m, body, err := session.Accept(&offer)
	if err != nil {
		return missingAs("exchange_not_found", err)
	}
	copy(body, payload)
	run := []vhost.Publication{{Message: m, Mandatory: true, Destination: offer.Destination}}
	stored := session.Publish(run)
	if run[0].Blocked {
		return cmp.Or(s.checkNoAlarm(), commit.ErrNoRoom)
	}
	if stored {
		if err := s.registry.Env.Committer.Flush(); err != nil {
			return err
		}
	}
	if run[0].Refused {
		return badRequest("Unable to publish message. Check queue limits.")
	}
	return r.ok(object{"routed": !run[0].Unroutable})
}

func (s *Server) checkNoAlarm() error {
	if reason := s.registry.Alarm(); reason != "" {
		return unavailable("publishers are blocked: " + reason)
	}
	return nil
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
