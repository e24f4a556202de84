package oauth

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"github.com/settmq/settmq/internal/textfile"
)

const (
	// requestTimeout leaves a client that waits for keys time to finish its handshake.
	requestTimeout   = 5 * time.Second
	maxResponseBytes = 1 << 20
)

// checkURL refuses an address at which somebody on the network could pose as the issuer.
func (c *Config) checkURL(address string) error {
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || (u.Scheme != "https" && u.Scheme != "http") {
		return fmt.Errorf("%.200q is no URL such as https://HOST/PATH", address)
	}
	ip, _ := netip.ParseAddr(u.Hostname()) // a name gives the zero address
	if u.Scheme == "http" && !c.Insecure && !ip.IsLoopback() && u.Hostname() != "localhost" {
		return fmt.Errorf("%.200s must use https, since it is not on loopback", u.Redacted())
	}
	return nil
}

// transport holds every request to checkURL, also one that a redirect or a discovery
// document names, and bounds the answer.
type transport struct {
	config *Config
	next   *http.Transport
}

func newClient(c *Config) (*http.Client, error) {
	trust := &tls.Config{InsecureSkipVerify: c.Insecure}
	if c.CAFile != "" {
		text, err := textfile.Read(c.CAFile)
		if err != nil {
			return nil, fmt.Errorf("cannot read the authorities in %s: %w", c.CAFile, err)
		}
		trust.RootCAs = x509.NewCertPool()
		if !trust.RootCAs.AppendCertsFromPEM(cleanPEM(text)) {
			return nil, fmt.Errorf("there is no PEM certificate in %s", c.CAFile)
		}
	}
	// Requests are rare, so no connection is kept, and none is left to close.
	next := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust, DisableKeepAlives: true, TLSHandshakeTimeout: requestTimeout}
	return &http.Client{Transport: transport{c, next}, Timeout: requestTimeout}, nil
}

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := t.config.checkURL(r.URL.String()); err != nil {
		return nil, err
	}
	response, err := t.next.RoundTrip(r)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxResponseBytes)
	}
	return response, err
}

func getJSON[T any](ctx context.Context, client *http.Client, address string) (document T, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return document, err
	}
	response, err := client.Do(request)
	if err != nil {
		return document, err
	}
	defer func() { _ = response.Body.Close() }() // it has been read
	if response.StatusCode != http.StatusOK {
		return document, fmt.Errorf("%s answers with status %d", request.URL.Redacted(), response.StatusCode)
	}
	if err := json.NewDecoder(response.Body).Decode(&document); err != nil {
		return document, fmt.Errorf("cannot read the JSON at %s: %w", request.URL.Redacted(), err)
	}
	return document, nil
}
