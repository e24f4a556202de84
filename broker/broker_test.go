package broker_test

import (
	"net"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/goleak"

	"github.com/settmq/settmq/broker"
)

const anyPort = "127.0.0.1:0"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, c broker.Config) (*broker.Broker, *amqp.Connection) {
	t.Helper()
	c.AMQPAddr = anyPort
	b, err := broker.Start(c)
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	conn, err := amqp.Dial(b.URL())
	must(t, err)
	return b, conn
}

func TestCloseTellsClientsAndEndsEveryGoroutine(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	b, conn := start(t, broker.Config{DataDir: t.TempDir(), HTTPAddr: anyPort})
	closed := conn.NotifyClose(make(chan *amqp.Error, 1))
	select {
	case <-b.Done():
		t.Fatal("done before Close")
	default:
	}

	var closers sync.WaitGroup
	for range 3 {
		closers.Go(func() {
			if err := b.Close(); err != nil {
				t.Error(err)
			}
		})
	}
	closers.Wait()
	<-b.Done()
	if told := <-closed; told == nil || told.Code != amqp.ConnectionForced || b.Err() != nil {
		t.Errorf("the client was told %v, and Err is %v", told, b.Err())
	}
}

func TestURLWorksWithAnyNames(t *testing.T) {
	b, conn := start(t, broker.Config{InMemory: true, DefaultUser: "a@b", DefaultPass: "p:/?#% ü", DefaultVHost: "/a/b c%", ProductName: "mine"})
	if conn.Config.Vhost != "/a/b c%" || conn.Properties["product"] != "mine" || b.TLSURL() != "" {
		t.Errorf("vhost %q, product %q, TLS URL %q", conn.Config.Vhost, conn.Properties["product"], b.TLSURL())
	}
}

func TestFailedStartSaysWhyAndHoldsNothing(t *testing.T) {
	inUse := t.TempDir()
	start(t, broker.Config{DataDir: inUse})
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	taken, err := net.Listen("tcp", anyPort)
	must(t, err)
	defer func() { must(t, taken.Close()) }()

	for want, c := range map[string]broker.Config{
		"largest message size":           {MaxMessageSize: 1 << 30},
		"consumer timeout":               {ConsumerTimeout: -1},
		"memory limit":                   {MemoryLimit: 1000},
		"disk free limit":                {DiskFreeLimit: -1},
		"at most 255 bytes":              {DefaultVHost: strings.Repeat("v", 256)},
		"both a certificate and its key": {TLSCert: "cert.pem"},
		"TLS needs a certificate":        {AMQPSAddr: anyPort},
		"missing.pem":                    {TLSCert: "missing.pem", TLSKey: "missing.pem"},
		taken.Addr().String():            {HTTPAddr: taken.Addr().String()},
		inUse:                            {DataDir: inUse},
	} {
		c.AMQPAddr, c.InMemory = anyPort, c.DataDir == ""
		if _, err := broker.Start(c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
