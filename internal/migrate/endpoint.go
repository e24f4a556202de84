package migrate

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/apiclient"
)

// endpoint is a broker's AMQP listener, with at most one open connection.
type endpoint struct {
	api   *apiclient.Client
	url   *url.URL
	conn  *amqp.Connection
	vhost string
}

// findEndpoint uses the given URL, or else asks the API for its listeners.
func findEndpoint(ctx context.Context, api *apiclient.Client, given string) (*endpoint, error) {
	if given != "" {
		u, err := url.Parse(given)
		if err != nil || u.Scheme != "amqp" && u.Scheme != "amqps" {
			return nil, errors.New("an AMQP URL must be like amqp://host:5672")
		}
		if u.User == nil {
			u.User = api.Login()
		}
		return &endpoint{api: api, url: u}, nil
	}
	var overview struct {
		Node      string
		Listeners []struct {
			Node, Protocol string
			Port           int
		}
	}
	if err := api.Get(ctx, "overview", &overview); err != nil {
		return nil, err
	}
	// A password that was given for TLS is not sent in the clear.
	scheme, protocol := "amqp", "amqp"
	if api.URL().Scheme == "https" {
		scheme, protocol = "amqps", "amqp/ssl"
	}
	for _, l := range overview.Listeners {
		if l.Protocol == protocol && l.Node == overview.Node {
			host := net.JoinHostPort(api.URL().Hostname(), fmt.Sprint(l.Port))
			return &endpoint{api: api, url: &url.URL{Scheme: scheme, User: api.Login(), Host: host}}, nil
		}
	}
	return nil, fmt.Errorf("%s names no %s listener; give its AMQP URL", api.URL(), scheme)
}

func (e *endpoint) channel(vhost string) (*amqp.Channel, error) {
	if e.conn == nil || e.conn.IsClosed() || e.vhost != vhost {
		e.close()
		conn, err := amqp.DialConfig(e.url.String(), amqp.Config{
			Vhost: vhost, TLSClientConfig: e.api.TLS(), Heartbeat: 30 * time.Second,
			Properties: amqp.Table{"connection_name": "settmq migrate"},
		})
		if err != nil {
			return nil, fmt.Errorf("connecting to %s as %s: %w", e.url.Host, e.url.User.Username(), err)
		}
		e.conn, e.vhost = conn, vhost
	}
	return e.conn.Channel()
}

func (e *endpoint) close() {
	if e.conn != nil {
		_ = e.conn.Close() // each queue has already checked that its work arrived
		e.conn = nil
	}
}

// closure remembers why a broker closed a channel, which the client tells only once.
type closure struct {
	ch     *amqp.Channel
	notice chan *amqp.Error
	reason *amqp.Error
}

func watchClose(ch *amqp.Channel) *closure {
	return &closure{ch: ch, notice: ch.NotifyClose(make(chan *amqp.Error, 1))}
}

// explain replaces err by why the broker closed the channel, if it did.
func (c *closure) explain(err error) error {
	if c.reason == nil && c.ch.IsClosed() {
		c.reason = <-c.notice
	}
	if c.reason != nil {
		return c.reason
	}
	return err
}
