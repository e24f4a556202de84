package migrate

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

// endpoint is a broker's AMQP listener, with at most one open connection.
type endpoint struct {
	api   *apiclient.Client
	url   *url.URL
	name  string // of its connections
	conn  *amqp.Connection
	vhost string
}

func newEndpoint(api *apiclient.Client, u *url.URL) *endpoint {
	return &endpoint{api: api, url: u, name: "settmq migrate " + rand.Text()[:8]}
}

// findEndpoint uses the given URL, or else asks the API for its listeners.
func findEndpoint(ctx context.Context, api *apiclient.Client, given string) (*endpoint, error) {
	if given != "" {
		u, err := url.Parse(given)
		if err != nil || u.Scheme != "amqp" && u.Scheme != "amqps" || u.Hostname() == "" {
			return nil, errors.New("an AMQP URL must be like amqp://host:5672")
		}
		if u.User == nil {
			u.User = api.Login()
		}
		return newEndpoint(api, u), nil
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
	schemes := []string{"amqp", "amqps"}
	if api.URL().Scheme == "https" {
		schemes = schemes[1:]
	}
	protocols := map[string]string{"amqp": "amqp", "amqps": "amqp/ssl"}
	for _, scheme := range schemes {
		for _, l := range overview.Listeners {
			if l.Protocol == protocols[scheme] && l.Node == overview.Node {
				host := net.JoinHostPort(api.URL().Hostname(), fmt.Sprint(l.Port))
				return newEndpoint(api, &url.URL{Scheme: scheme, User: api.Login(), Host: host}), nil
			}
		}
	}
	return nil, fmt.Errorf("%s names no %s listener; give its AMQP URL", api.URL(), schemes[0])
}

func (e *endpoint) connect(vhost string) error {
	if e.conn != nil && !e.conn.IsClosed() && e.vhost == vhost {
		return nil
	}
	e.close()
	secure, err := e.tlsConfig()
	if err != nil {
		return err
	}
	conn, err := amqp.DialConfig(e.url.String(), amqp.Config{
		Vhost: vhost, TLSClientConfig: secure, Heartbeat: 30 * time.Second, Properties: amqp.Table{"connection_name": e.name},
	})
	if err != nil && e.url.Scheme == "amqps" && len(secure.Certificates) == 0 && brokeOff(err) {
		err = fmt.Errorf("%w (if it requires a client certificate, add ?certfile=FILE&keyfile=FILE to its AMQP URL)", err)
	}
	if err != nil {
		return fmt.Errorf("connecting to %s as %s: %w", e.url.Host, e.url.User.Username(), err)
	}
	e.conn, e.vhost = conn, vhost
	return nil
}

// brokeOff reports whether the peer ended a connection without a word of AMQP.
func brokeOff(err error) bool {
	if e, ok := errors.AsType[*amqp.Error](err); ok {
		return e.Code == amqp.FrameError || e == amqp.ErrClosed
	}
	return strings.Contains(err.Error(), "remote error: tls")
}

// tlsConfig trusts what the API's client trusts, and shows the certificate that the
// URL names, with the parameters that RabbitMQ's own URLs have for that.
func (e *endpoint) tlsConfig() (*tls.Config, error) {
	config, query := e.api.TLS(), e.url.Query()
	if !query.Has("certfile") && !query.Has("keyfile") {
		return config, nil
	}
	pair, err := tls.LoadX509KeyPair(query.Get("certfile"), query.Get("keyfile"))
	if err != nil {
		return nil, fmt.Errorf("cannot use the certfile and keyfile for %s: %w", e.url.Host, err)
	}
	config.Certificates = []tls.Certificate{pair}
	return config, nil
}

func (e *endpoint) channel(vhost string) (*amqp.Channel, error) {
	if err := e.connect(vhost); err != nil {
		return nil, err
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
