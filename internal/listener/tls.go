package listener

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"
)

// TLS names the PEM files of a node, and says what it asks of clients.
type TLS struct {
	Cert, Key string
	// HTTPCert and HTTPKey, if set, are for HTTP in their place.
	HTTPCert, HTTPKey string
	// With a ClientCA, clients must show a certificate from it. With ClientOptional they may show none.
	ClientCA       string
	ClientOptional bool
	// ClientChain, if not 0, is the most certificates from the client's to the authority's.
	ClientChain int
	MinVersion  uint16
}

// Certificates holds what was last read from the TLS files. A reload applies to
// new connections and leaves open ones alone.
type Certificates struct {
	settings TLS
	current  atomic.Pointer[tls.Config]
	web      atomic.Pointer[tls.Certificate]
}

// LoadCertificates reads the files.
func LoadCertificates(settings TLS) (*Certificates, error) {
	cs := &Certificates{settings: settings}
	return cs, cs.Reload()
}

// Reload reads the files again. If that fails, the old ones stay.
func (cs *Certificates) Reload() error {
	s := &cs.settings
	pair, err := readPair(s.Cert, s.Key)
	web := pair
	if err == nil && s.HTTPCert != "" {
		web, err = readPair(s.HTTPCert, s.HTTPKey)
	}
	if err != nil {
		return err
	}
	config := &tls.Config{Certificates: []tls.Certificate{*pair}, MinVersion: s.MinVersion}
	if s.ClientCA != "" {
		authorities, err := readPEM(s.ClientCA)
		if err != nil {
			return err
		}
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		if s.ClientOptional {
			config.ClientAuth = tls.VerifyClientCertIfGiven
		}
		if s.ClientChain > 0 {
			config.VerifyConnection = s.checkChain
		}
		if !config.ClientCAs.AppendCertsFromPEM(authorities) {
			return fmt.Errorf("%s holds no certificate in PEM form", s.ClientCA)
		}
	}
	cs.current.Store(config)
	cs.web.Store(web)
	return nil
}

func (s *TLS) checkChain(state tls.ConnectionState) error {
	short := func(chain []*x509.Certificate) bool { return len(chain) <= s.ClientChain }
	if len(state.VerifiedChains) > 0 && !slices.ContainsFunc(state.VerifiedChains, short) {
		return fmt.Errorf("the client's chain has more than %d certificates", s.ClientChain)
	}
	return nil
}

func readPair(certFile, keyFile string) (*tls.Certificate, error) {
	cert, err := readPEM(certFile)
	if err != nil {
		return nil, err
	}
	key, err := readPEM(keyFile)
	if err != nil {
		return nil, err
	}
	if bytes.Contains(key, []byte("ENCRYPTED PRIVATE KEY")) || bytes.Contains(key, []byte("Proc-Type: 4,ENCRYPTED")) {
		return nil, fmt.Errorf("the key in %s is protected by a passphrase; write it without one, as with openssl pkey", keyFile)
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("cannot use certificate %s with key %s: %w", certFile, keyFile, err)
	}
	return &pair, nil
}

func readPEM(path string) ([]byte, error) {
	b, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read a TLS file: %w", err)
	}
	return bytes.TrimPrefix(b, []byte("\ufeff")), nil
}

// ForClients is for the messaging protocols.
func (cs *Certificates) ForClients() *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return cs.current.Load(), nil }}
}

// ForHTTP asks for no client certificate: a browser has none, and the API has
// its own login.
func (cs *Certificates) ForHTTP() *tls.Config {
	return &tls.Config{MinVersion: cs.settings.MinVersion, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		return cs.web.Load(), nil
	}}
}

// Expiry returns when the first of the certificates runs out.
func (cs *Certificates) Expiry() time.Time {
	return slices.MinFunc([]time.Time{cs.current.Load().Certificates[0].Leaf.NotAfter, cs.web.Load().Leaf.NotAfter}, time.Time.Compare)
}
