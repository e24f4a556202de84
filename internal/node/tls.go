package node

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"sync/atomic"
)

// certificates holds what was last read from the TLS files. A reload applies to
// new connections and leaves open ones alone.
type certificates struct {
	certFile, keyFile, clientCAFile string
	current                         atomic.Pointer[tls.Config]
}

func loadCertificates(c *Config) (*certificates, error) {
	cs := &certificates{certFile: c.TLSCert, keyFile: c.TLSKey, clientCAFile: c.TLSClientCA}
	return cs, cs.reload()
}

func (cs *certificates) reload() error {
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

func (cs *certificates) forAMQP() *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return cs.current.Load(), nil }}
}

// ReloadTLS reads the certificate files again. If that fails, the old ones stay.
func (n *Node) ReloadTLS() error {
	if n.certificates == nil {
		return nil
	}
	return n.certificates.reload()
}
