package shovel

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/settmq/settmq/internal/shovel/spec"
)

const (
	// windowBytes is how much a link holds of what it has taken and not acknowledged, beyond
	// one message. A prefetch counts only messages, and a thousand may be gigabytes.
	windowBytes = 4 << 20
	// corkBytes is how much of a run of publishes is gathered for one write.
	corkBytes = 64 << 10
)

// socket is a connection to another broker, as the client library reads and writes it. It stops
// reading while its link holds too much, and gives up on a peer that has gone silent.
type socket struct {
	*health
	links     *Links
	tcp, conn net.Conn // conn may be TLS
	closing   sync.Once

	silence   atomic.Int64 // the time.Duration that a read may take, or 0
	held      atomic.Int64
	unclaimed atomic.Int64 // bytes that have been read since the library last handed anything over
	released  chan struct{}

	arguments atomic.Pointer[[]byte] // see ordered

	writing sync.Mutex
	cork    []byte // not nil while writes are gathered
}

func (ls *Links) dial(ctx context.Context, at spec.URI) (*socket, error) {
	secure, err := tlsConfig(at.TLS)
	if err != nil {
		return nil, err
	}
	if err := ls.admitSocket(); err != nil {
		return nil, err
	}
	tcp, err := new(net.Dialer).DialContext(ctx, "tcp", at.Address)
	if err != nil {
		ls.countSocket(-1)
		return nil, err
	}
	s := &socket{health: newHealth(), links: ls, tcp: tcp, conn: tcp, released: make(chan struct{}, 1)}
	if secure != nil {
		s.conn = tls.Client(tcp, secure)
	}
	return s, nil
}

// tlsConfig reads its files at each connection, so that renewed ones take effect.
func tlsConfig(t *spec.TLS) (*tls.Config, error) {
	if t == nil {
		return nil, nil
	}
	config := &tls.Config{ServerName: t.ServerName, InsecureSkipVerify: t.Unverified}
	if t.CAFile != "" {
		authorities, err := readPEM("cacertfile", t.CAFile)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, errors.New("the cacertfile holds no PEM certificate")
		}
	}
	if t.CertFile == "" && t.KeyFile == "" {
		return config, nil
	}
	certificate, err := readPEM("certfile", t.CertFile)
	key := certificate
	if err == nil && t.KeyFile != "" {
		key, err = readPEM("keyfile", t.KeyFile)
	}
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return nil, fmt.Errorf("cannot use the certfile and keyfile: %w", err)
	}
	config.Certificates = []tls.Certificate{pair}
	return config, nil
}

// readPEM refuses a pipe or a device, which could keep the link or fill the memory.
func readPEM(what, path string) ([]byte, error) {
	const most = 4 << 20
	info, err := os.Stat(path)
	if err == nil && (!info.Mode().IsRegular() || info.Size() > most) {
		err = fmt.Errorf("%s is not a file of at most %s", path, humanize.IBytes(most))
	}
	var content []byte
	if err == nil {
		content, err = os.ReadFile(path)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the %s: %w", what, err)
	}
	return bytes.TrimPrefix(content, []byte("\ufeff")), nil
}

// cut ends the connection from any goroutine, and with it whatever waits for the peer.
func (s *socket) cut(reason error) {
	s.fail(reason)
	_ = s.Close()
}

// Close may come from the library before it tells why, so it sets no reason.
func (s *socket) Close() error {
	s.closing.Do(func() {
		_ = s.tcp.Close() // there is nobody left to tell
		s.links.countSocket(-1)
	})
	return nil
}

// hold counts bytes that the link has taken, or with a negative number let go of.
func (s *socket) hold(bytes int64) {
	s.held.Add(bytes)
	s.links.held.Add(bytes)
	if bytes < 0 {
		signal(s.released)
	}
}

// full lets a link that holds nothing read on whatever the others hold, so that each makes progress.
func (s *socket) full() bool {
	held := s.held.Load()
	return held >= windowBytes || (held > 0 && s.links.holdTooMuch())
}

func (s *socket) Read(b []byte) (int, error) {
	for s.full() {
		select {
		case <-s.released:
		case <-s.failed:
			return 0, s.err()
		}
	}
	silence := time.Duration(s.silence.Load())
	if silence > 0 {
		_ = s.conn.SetReadDeadline(time.Now().Add(silence)) // if it is closed, the read says so
	}
	n, err := s.conn.Read(b)
	const heartbeatBytes = 8
	if n > heartbeatBytes && s.unclaimed.Add(int64(n)) > s.links.largestBytes {
		n, err = 0, fmt.Errorf("it sends a message of more than %s", humanize.IBytes(uint64(s.links.largestBytes)))
	}
	switch {
	case err == nil, errors.Is(err, net.ErrClosed):
	case errors.Is(err, os.ErrDeadlineExceeded):
		s.cut(fmt.Errorf("it has sent nothing, not even a heartbeat, for %v", silence))
	case errors.Is(err, io.EOF):
		s.cut(errHungUp)
	default:
		s.cut(err)
	}
	return n, err
}

var errHungUp = errors.New("it has closed the connection")

func (s *socket) Write(b []byte) (int, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if arguments := s.arguments.Load(); arguments != nil {
		b = withArguments(b, *arguments)
	}
	if s.cork != nil && len(s.cork)+len(b) <= corkBytes {
		s.cork = append(s.cork, b...)
		return len(b), nil
	}
	if err := s.flush(); err != nil {
		return 0, err
	}
	return s.conn.Write(b)
}

func (s *socket) flush() (err error) {
	if len(s.cork) > 0 {
		_, err = s.conn.Write(s.cork)
		s.cork = s.cork[:0]
	}
	return err
}

var corks = sync.Pool{New: func() any { return new([corkBytes]byte) }}

// gather makes few writes of the many that do makes.
func (s *socket) gather(do func()) {
	buffer := corks.Get().(*[corkBytes]byte)
	defer corks.Put(buffer)
	s.writing.Lock()
	s.cork = buffer[:0]
	s.writing.Unlock()
	do()
	s.writing.Lock()
	defer s.writing.Unlock()
	if err := s.flush(); err != nil {
		s.cut(err)
	}
	s.cork = nil
}
