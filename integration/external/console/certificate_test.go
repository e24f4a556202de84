package console

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

// certificate is for 127.0.0.1, and the only one of its kind that the browser trusts.
var certificate = sync.OnceValue(func() tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		panic(err)
	}
	template := &x509.Certificate{NotAfter: time.Now().Add(24 * time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	if err != nil {
		panic(err)
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
})

// testKeyPin is how Chromium is told of the certificate.
func testKeyPin(t *testing.T) string {
	parsed, err := x509.ParseCertificate(certificate().Certificate[0])
	must(t, err)
	sum := sha256.Sum256(parsed.RawSubjectPublicKeyInfo)
	return base64.StdEncoding.EncodeToString(sum[:])
}

func writeCertificate(t *testing.T) (certFile, keyFile string) {
	key, err := x509.MarshalPKCS8PrivateKey(certificate().PrivateKey)
	must(t, err)
	write := func(kind string, der []byte) string {
		file := filepath.Join(t.TempDir(), "pem")
		must(t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return file
	}
	return write("CERTIFICATE", certificate().Certificate[0]), write("PRIVATE KEY", key)
}
