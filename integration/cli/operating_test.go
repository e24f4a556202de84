package cli

import (
	"reflect"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestPublishSendsWhatIsWritten(t *testing.T) {
	s, broker := start(t)
	s.run("declare queue once --arg x-message-deduplication=true")
	const flags = "--message-id 1.10 --header x-deduplication-header=k --header version=1.10 --header id=12e345 --header n=3 --header f=2.0 --header zero=-0"
	s.run("publish "+flags, "", "once", "body")
	s.has(s.fails("publish "+flags, "", "once", "body"), "dropped as a duplicate")
	s.has(s.fails("publish --content_type text", "", "once", "body"), "unknown flag")

	d, _, err := channel(t, broker.URL(), "/").Get("once", true)
	must(t, err)
	want := amqp.Table{"x-deduplication-header": "k", "version": "1.10", "id": "12e345", "n": int64(3), "f": 2.0, "zero": "-0"}
	if d.MessageId != "1.10" || !reflect.DeepEqual(d.Headers, want) {
		t.Errorf("got %q with %#v", d.MessageId, d.Headers)
	}
}

func TestDeclaringAVHostAgainKeepsItsSettings(t *testing.T) {
	s, _ := start(t)
	s.piping(`{"vhosts":[{"name":"shop","description":"live"}]}`).run("definitions import -")
	s.run("declare vhost shop")
	s.has(s.run("list vhosts"), "shop live")
	_, warning, err := s.try("users add ada secret --tags adminstrator")
	must(t, err)
	s.has(warning, `"adminstrator" gives no rights`)
}

func TestFindAndCloseAConnection(t *testing.T) {
	s, broker := start(t)
	var closed []chan *amqp.Error
	for _, name := range []string{"billing", "billing-2", "shop"} {
		conn, err := amqp.DialConfig(broker.URL(), amqp.Config{Properties: amqp.Table{"connection_name": name}})
		must(t, err)
		closed = append(closed, conn.NotifyClose(make(chan *amqp.Error, 1)))
	}
	if out := s.run("list connections --search BILL"); strings.Count(out, "billing") != 2 || strings.Contains(out, "shop") {
		t.Errorf("got %s", out)
	}
	s.has(s.fails("delete connection bill"), "no connection")
	s.has(s.fails("delete connection guest"), "3 connections", "--all")
	s.run("delete connection billing --reason", "moved → eu")
	s.has((<-closed[0]).Reason, "moved → eu")
	s.run("delete connection guest --all --reason upgrade")
	s.has((<-closed[1]).Reason+(<-closed[2]).Reason, "upgrade")

	s.run("declare queue empty")
	s.run("declare queue stuck")
	s.run("publish", "", "stuck", "body")
	if out := s.run("list queues --trouble no_consumer"); !strings.Contains(out, "stuck") || strings.Contains(out, "empty") {
		t.Errorf("got %s", out)
	}
}
