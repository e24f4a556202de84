package cluster

import (
	"bufio"
	"net"
	"sync"
)

// socket lies below a connection's TLS, which by itself makes a system call for each record
// of 16 KiB.
type socket struct {
	net.Conn
	reader *bufio.Reader // nil until readAhead

	mu        sync.Mutex // TLS may send an alert from the goroutine that reads
	gathering bool
	gathered  []byte
}

// readAhead is for the few connections that carry much. The goroutine that reads calls it.
func (s *socket) readAhead() { s.reader = bufio.NewReaderSize(s.Conn, 256<<10) }

func (s *socket) Read(b []byte) (int, error) {
	if s.reader != nil {
		return s.reader.Read(b)
	}
	return s.Conn.Read(b)
}

func (s *socket) Write(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.gathering {
		return s.Conn.Write(b)
	}
	s.gathered = append(s.gathered, b...)
	return len(b), nil
}

// gather sends all that write writes in one call.
func (s *socket) gather(write func() error) error {
	s.mu.Lock()
	s.gathering = true
	s.mu.Unlock()
	err := write()

	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		_, err = s.Conn.Write(s.gathered)
	}
	s.gathering, s.gathered = false, s.gathered[:0]
	return err
}
