package listener

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"
)

// recorder is a Server that keeps all that each of its clients has sent.
type recorder struct{ got chan string }

func (r recorder) Serve(socket net.Conn, read []byte) {
	go func() {
		rest, _ := io.ReadAll(socket)
		r.got <- string(read) + string(rest)
	}()
}

func (recorder) CatchUp()    {}
func (recorder) Drop()       {}
func (recorder) Close(error) {}

const header091, header10 = "AMQP\x00\x00\x09\x01", "AMQP\x00\x01\x00\x00"

func sharedPort() (s Server, first, second recorder) {
	first, second = recorder{make(chan string, 1)}, recorder{make(chan string, 1)}
	return Share(Protocol{first, []string{header091}}, Protocol{second, []string{header10}}), first, second
}

func TestASharedPortGoesByTheHeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, first, second := sharedPort()
		defer s.Close(nil)
		for sent, want := range map[string]recorder{header091 + "a": first, header10 + "b": second, "GET / HTTP/1.1": first} {
			client, server := net.Pipe()
			s.Serve(server, nil)
			for i := range len(sent) {
				if i == HeaderBytes {
					time.Sleep(2 * greetingTimeout) // which no longer counts
				}
				if _, err := client.Write([]byte{sent[i]}); err != nil {
					t.Fatal(err)
				}
			}
			_ = client.Close()
			if got := <-want.got; got != sent {
				t.Errorf("the server got %q, and not %q", got, sent)
			}
		}
	})
}

func TestASharedPortLetsGoOfSilentClients(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(Server)
		took time.Duration
	}{
		"timeout": {func(Server) {}, greetingTimeout},
		"drop":    {Server.Drop, 0},
		"close":   {func(s Server) { s.Close(nil) }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, _, _ := sharedPort()
				client, server := net.Pipe()
				began := time.Now()
				s.Serve(server, []byte("AM"))
				c.end(s)
				if _, err := client.Read(make([]byte, 1)); err != io.EOF || time.Since(began) != c.took {
					t.Errorf("the read gave %v after %v", err, time.Since(began))
				}
			})
		})
	}
}

// fragile is a transport that no read deadline may reach.
type fragile struct {
	net.Conn
	t *testing.T
}

func (f fragile) SetReadDeadline(time.Time) error {
	f.t.Error("a read deadline reached the transport")
	return f.Close()
}

func (f fragile) SetDeadline(t time.Time) error { return f.SetReadDeadline(t) }

func TestInterruptedReadsLoseNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(1, 2))
		client, server := net.Pipe()
		conn := Interruptible(fragile{server, t})
		var sent, got []byte
		for range 200 {
			go func() {
				time.Sleep(time.Second)
				_ = conn.SetReadDeadline(time.Unix(1, 0))
			}()
			for {
				b := make([]byte, 1+random.IntN(40))
				n, err := conn.Read(b)
				got = append(got, b[:n]...)
				if errors.Is(err, os.ErrDeadlineExceeded) {
					break
				}
				if err != nil {
					t.Fatal(err)
				}
			}
			_ = conn.SetDeadline(time.Time{})
			piece := make([]byte, 1+random.IntN(100))
			for i := range piece {
				piece[i] = byte(len(sent) + i)
			}
			sent = append(sent, piece...)
			go func() { _, _ = client.Write(piece) }()
		}
		time.AfterFunc(time.Second, func() { _ = client.Close() })
		rest, err := io.ReadAll(conn)
		got = append(got, rest...)
		if err != nil || !bytes.Equal(got, sent) {
			t.Errorf("%d of %d bytes came, or not in order: %v", len(got), len(sent), err)
		}
	})
}

func TestAnInterruptibleReadEndsAtItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, server := net.Pipe()
		conn, began := Interruptible(fragile{server, t}), time.Now()
		defer func() { _ = conn.Close() }()
		_ = conn.SetReadDeadline(began.Add(time.Minute))
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(began) != time.Minute {
			t.Errorf("the read gave %v after %v", err, time.Since(began))
		}
	})
}
