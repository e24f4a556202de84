package differential

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
)

func (p *player) setPolicy(s step) outcome {
	path := "policies/"
	if s.has(operator) {
		path = "operator-policies/"
	}
	path += url.PathEscape(p.conn.Config.Vhost) + "/" + p.own(s.queue)
	definition := amqp.Table{}
	for name, value := range s.table {
		definition[strings.TrimPrefix(name, "x-")] = p.ownValue(value)
	}
	overflow, _ := definition["overflow"].(string)
	p.refusing[s.queue] = p.refusing[s.queue] || strings.HasPrefix(overflow, "reject")
	switch {
	case p.refusing[s.queue] && p.ready[s.queue] > 0:
		// RabbitMQ applies the new limit before the new overflow, and so drops messages.
		return outcome{seen: "skipped"}
	case p.api == "", len(definition) == 0 && !p.policies[path]:
		return outcome{seen: "skipped"}
	case len(definition) == 0:
		delete(p.policies, path)
		p.err = p.request(http.MethodDelete, path, nil)
	default:
		p.policies[path] = true
		p.err = p.request(http.MethodPut, path, amqp.Table{"pattern": "^" + p.own(s.queue) + "$", "apply-to": "queues", "definition": definition})
	}
	return outcome{seen: "ok"}
}

func (p *player) request(method, path string, body amqp.Table) error {
	uri, err := amqp.ParseURI(p.url)
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request, err := http.NewRequest(method, p.api+"/api/"+path, bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	request.SetBasicAuth(uri.Username, uri.Password)
	request.Header.Set("Content-Type", "application/json")
	request.Close = true // a restart may come before the next
	response, err := (&http.Client{Timeout: patience}).Do(request)
	if err != nil {
		return err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s", method, path, response.Status)
	}
	return errors.Join(err, response.Body.Close())
}
