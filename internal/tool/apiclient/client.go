// Package apiclient owns the client's side of the management HTTP API, for
// settmq and RabbitMQ alike: addresses, logins, JSON and errors.
package apiclient

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"strings"
)

// Config says where a broker is and how to log in.
type Config struct {
	// URL is that of the console, such as http://user:password@host:15672.
	URL string
	// User and Password replace those in URL. The default for both is guest.
	User, Password string
	// CAFile names a PEM file of the authorities to trust, in place of the host's.
	CAFile string
}

// Client calls one broker's API as one user.
type Client struct {
	base           url.URL // with no login and no trailing slash
	user, password string
	tls            *tls.Config
	http           *http.Client
	header         http.Header
	local          bool // it calls a control socket
}

// New checks c. It makes no request.
func New(c Config) (*Client, error) {
	u, err := url.Parse(c.URL)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.RawQuery != "" || strings.Contains(u.Path+u.Fragment, "@") {
		return nil, ErrURL
	}
	password, _ := u.User.Password()
	client := &Client{
		base: url.URL{Scheme: u.Scheme, Host: u.Host, Path: strings.TrimSuffix(strings.TrimRight(u.Path, "/"), "/api")},
		user: cmp.Or(c.User, u.User.Username(), "guest"), password: cmp.Or(c.Password, password, "guest"),
		tls: new(tls.Config),
	}
	if c.CAFile != "" {
		pem, err := os.ReadFile(c.CAFile)
		if err != nil {
			return nil, fmt.Errorf("reading the CA file: %w", err)
		}
		client.tls.RootCAs = x509.NewCertPool()
		if !client.tls.RootCAs.AppendCertsFromPEM(bytes.TrimPrefix(pem, []byte("\ufeff"))) {
			return nil, fmt.Errorf("the CA file %s holds no PEM certificate", c.CAFile)
		}
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = client.TLS()
	client.http = &http.Client{
		Transport: transport,
		// A redirect could turn a change into a GET, which would pass for success.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return client, nil
}

// As returns a client of the same broker with another login.
func (c *Client) As(user, password string) *Client {
	other := *c
	other.user, other.password = user, password
	return &other
}

// URL returns the broker's address, without the login.
func (c *Client) URL() *url.URL { return new(c.base) }

// Login returns the user and password.
func (c *Client) Login() *url.Userinfo { return url.UserPassword(c.user, c.password) }

// TLS returns settings that trust what c trusts.
func (c *Client) TLS() *tls.Config { return c.tls.Clone() }

// Path joins names, whatever they hold, into a path under /api.
func Path(names ...string) string {
	escaped := make([]string, len(names))
	for i, name := range names {
		escaped[i] = url.PathEscape(name)
		if name == "." || name == ".." {
			escaped[i] = strings.Repeat("%2E", len(name))
		}
	}
	return strings.Join(escaped, "/")
}

// Get decodes the answer at path into answer.
func (c *Client) Get(ctx context.Context, path string, answer any) error {
	return c.Do(ctx, http.MethodGet, path, nil, answer)
}

// Do sends body as JSON, and decodes the answer, if there is one, into answer.
// Either may be nil. A []byte is sent as it is, and a number of no stated type
// is decoded as a json.Number.
func (c *Client) Do(ctx context.Context, method, path string, body, answer any) (err error) {
	content, raw := body.([]byte)
	if !raw && body != nil {
		if content, err = json.Marshal(body); err != nil {
			return err
		}
	}
	stream, err := c.Open(ctx, method, path, content)
	if err != nil {
		return err
	}
	defer func() { _ = stream.Close() }()
	if answer == nil {
		return nil
	}
	decoder := json.NewDecoder(stream)
	decoder.UseNumber()
	if err := decoder.Decode(answer); err != nil && (err != io.EOF || method == http.MethodGet) {
		if _, notJSON := errors.AsType[*json.SyntaxError](err); notJSON {
			return fmt.Errorf("%s did not answer in JSON, so it is not a management API", c.URL())
		}
		return fmt.Errorf("cannot read the answer of %s: %w", c.URL(), err)
	}
	return nil
}

// Open makes a request and returns the answer's body, which the caller closes.
// A refusal is an *Error.
func (c *Client) Open(ctx context.Context, method, path string, content []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.base.String()+"/api/"+path, bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, c.header)
	if !c.local {
		request.SetBasicAuth(c.user, c.password)
	}
	if content != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := c.http.Do(request)
	if err != nil && c.local {
		return nil, errors.Unwrap(err)
	}
	if err != nil {
		return nil, fmt.Errorf("no answer from a management API at %s: %w", c.URL(), unreachable(errors.Unwrap(err)))
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer func() { _ = response.Body.Close() }()
		return nil, c.refusal(response, path)
	}
	return response.Body, nil
}
