package listener

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"sync/atomic"
	"time"
)

// Certificates holds what was last read from the TLS files. A reload applies to
// new connections and leaves open ones alone.
type Certificates struct {
	certFile, keyFile, clientCAFile string
	current                         atomic.Pointer[tls.Config]
}

// LoadCertificates reads the files. With a clientCAFile, clients must show a certificate.
func LoadCertificates(certFile, keyFile, clientCAFile string) (*Certificates, error) {
	cs := &Certificates{certFile: certFile, keyFile: keyFile, clientCAFile: clientCAFile}
	return cs, cs.Reload()
}

// Reload reads the files again. If that fails, the old ones stay.
func (cs *Certificates) Reload() error {
	cert, err := readPEM(cs.certFile)
	if err != nil {
		return err
	}
	key, err := readPEM(cs.keyFile)
	if err != nil {
		return err
	}
	if bytes.Contains(key, []byte("ENCRYPTED PRIVATE KEY")) || bytes.Contains(key, []byte("Proc-Type: 4,ENCRYPTED")) {
		return fmt.Errorf("the key in %s is protected by a passphrase; write it without one, as with openssl pkey", cs.keyFile)
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return fmt.Errorf("cannot use certificate %s with key %s: %w", cs.certFile, cs.keyFile, err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	if cs.clientCAFile != "" {
		authorities, err := readPEM(cs.clientCAFile)
		if err != nil {
			return err
		}
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		if !config.ClientCAs.AppendCertsFromPEM(authorities) {
			return fmt.Errorf("%s holds no certificate in PEM form", cs.clientCAFile)
		}
	}
	cs.current.Store(config)
	return nil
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
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		return &cs.current.Load().Certificates[0], nil
	}}
}

// Expiry returns when the certificate runs out.
func (cs *Certificates) Expiry() time.Time { return cs.current.Load().Certificates[0].Leaf.NotAfter }
