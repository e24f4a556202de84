//go:build unix

package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// identity is a certificate for 127.0.0.1 with its key, also as files.
type identity struct {
	tls.Certificate
	certFile, keyFile string
}

// newIdentity makes an authority if issuer is nil.
func newIdentity(t *testing.T, subject pkix.Name, issuer *identity) *identity {
	t.Helper()
	key, keyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{
		Subject: subject, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: issuer == nil, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	signer := tls.Certificate{Leaf: template, PrivateKey: key}
	if issuer != nil {
		signer = issuer.Certificate
	}
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	keyDER, marshalErr := x509.MarshalPKCS8PrivateKey(key)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	pair, pairErr := tls.X509KeyPair(certPEM, keyPEM)
	if err := errors.Join(keyErr, certErr, marshalErr, pairErr); err != nil {
		t.Fatal(err)
	}
	savedOnWindows := "\ufeff" + strings.ReplaceAll(string(certPEM), "\n", "\r\n")
	return &identity{pair, tempFileWith(t, savedOnWindows), tempFileWith(t, string(keyPEM))}
}

func commonName(name string) pkix.Name { return pkix.Name{CommonName: name} }

// trustedBy returns the configuration of a client that trusts this authority,
// and shows own, if it is not nil, whoever issued it.
func (id *identity) trustedBy(own *identity) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AddCert(id.Leaf)
	if own != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own.Certificate, nil }
	}
	return config
}

func serveTLS(t *testing.T, id *identity, flags ...string) *child {
	return spawn(t, append([]string{"serve", "--in-memory", "--amqps-addr=127.0.0.1:0", "--tls-cert", id.certFile, "--tls-key", id.keyFile}, flags...)...)
}

func TestTLSCertificateReloadsOnHangUp(t *testing.T) {
	t.Parallel()
	ca := newIdentity(t, commonName("ca"), nil)
	old, renewed := newIdentity(t, commonName("old"), ca), newIdentity(t, commonName("renewed"), ca)
	c := serveTLS(t, old)
	shows := func(want string) *amqp.Connection {
		t.Helper()
		conn, err := amqp.DialTLS(c.url("amqps"), ca.trustedBy(nil))
		c.must(err)
		if got := conn.ConnectionState().PeerCertificates[0].Subject.CommonName; got != want {
			t.Fatalf("the broker shows %q, want %q", got, want)
		}
		return conn
	}
	early := shows("old")

	c.must(os.Rename(renewed.certFile, old.certFile)) // and not yet its key
	c.must(c.cmd.Process.Signal(syscall.SIGHUP))
	c.await(&c.stderr, "keeping the old certificates")
	shows("old")

	c.must(os.Rename(renewed.keyFile, old.keyFile))
	c.must(c.cmd.Process.Signal(syscall.SIGHUP))
	c.await(&c.stderr, "certificates reloaded")
	shows("renewed")

	ch, err := early.Channel()
	c.must(err)
	q, err := ch.QueueDeclare("", false, false, true, false, nil)
	c.must(err)
	body := strings.Repeat(rand.Text(), 40_000)
	c.must(ch.Publish("", q.Name, false, false, amqp.Publishing{Body: []byte(body)}))
	if d, _, err := ch.Get(q.Name, true); string(d.Body) != body {
		t.Errorf("the open connection got %d bytes of %d, and error %v", len(d.Body), len(body), err)
	}
}

func TestCommandsReachTheAPIOverHTTPS(t *testing.T) {
	t.Parallel()
	ca := newIdentity(t, commonName("ca"), nil)
	c := serveTLS(t, newIdentity(t, commonName("server"), ca), "--https-addr=127.0.0.1:0")
	api := c.url("https")
	if out := spawn(t, "list", "users", "--url", api, "--ca-file", ca.certFile).succeeds(); !strings.Contains(out, "guest") {
		t.Errorf("the users are:\n%s", out)
	}
	spawn(t, "list", "users", "--url", api).failsWith("unknown authority")
}

func TestTLSClientCertificates(t *testing.T) {
	t.Parallel()
	ca, otherCA := newIdentity(t, commonName("ca"), nil), newIdentity(t, commonName("ca"), nil)
	server := newIdentity(t, commonName("server"), ca)
	subject := pkix.Name{CommonName: "app", Organization: []string{"Shop"}}
	app, stranger := newIdentity(t, subject, ca), newIdentity(t, commonName("stranger"), ca)
	for _, user := range []string{"app", "CN=app,O=Shop"} {
		c := serveTLS(t, server, "--tls-client-ca", ca.certFile, "--default-user", user, "--default-pass=guest")
		for name, login := range map[string]struct {
			shown          *identity
			external, want bool
		}{
			"its certificate":                    {app, true, true},
			"a password and any certificate":     {stranger, false, true},
			"the certificate of no user":         {stranger, true, false},
			"a certificate of another authority": {newIdentity(t, subject, otherCA), true, false},
			"a password and no certificate":      {nil, false, false},
		} {
			dial := amqp.DialTLS
			if login.external {
				dial = amqp.DialTLS_ExternalAuth
			}
			if _, err := dial(c.url("amqps"), ca.trustedBy(login.shown)); (err == nil) != login.want {
				t.Errorf("user %s with %s: got %v", user, name, err)
			}
		}
	}

	// Without a client CA nobody vouches for a certificate.
	c := serveTLS(t, server, "--default-user=app", "--default-pass=guest")
	if _, err := amqp.DialTLS_ExternalAuth(c.url("amqps"), ca.trustedBy(app)); !errors.Is(err, amqp.ErrSASL) {
		t.Errorf("got %v", err)
	}
}

func TestTLSNamesTheFileThatItCannotUse(t *testing.T) {
	t.Parallel()
	id, other := newIdentity(t, commonName("a"), nil), newIdentity(t, commonName("b"), nil)
	serveTLS(t, &identity{certFile: id.certFile, keyFile: other.keyFile}).failsWith(id.certFile, other.keyFile)
	serveTLS(t, id, "--tls-client-ca", id.keyFile).failsWith(id.keyFile, "no certificate")
}
