package spec

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/settmq/settmq/internal/field"
)

func TestParseURI(t *testing.T) {
	for text, want := range map[string][3]string{
		"amqp://":                           {"", "default", "amqp://"},
		"amqp:///a%2Fb":                     {"", "a/b", "amqp:///a%2Fb"},
		"amqp://u:p@/v":                     {"", "v", "amqp:///v"},
		"amqp://host/":                      {"host:5672", "default", "amqp://host/"},
		" AMQPS://u:p%40@[::1]/%2f?depth=2": {"[::1]:5671", "/", "amqps://[::1]/%2f"},
	} {
		if u, err := ParseURI(text, "default"); err != nil || [3]string{u.Address, u.VHost, u.String()} != want {
			t.Errorf("%q: got %q %q %q, %v", text, u.Address, u.VHost, u, err)
		}
	}
	u, err := ParseURI("amqps://h?heartbeat=3&connection_timeout=20&auth_mechanism=external&verify=verify_none&server_name_indication=n&certfile=c", "/")
	if err != nil || u.Heartbeat != 3*time.Second || u.Timeout != 20*time.Millisecond || u.Mechanisms[0] != "EXTERNAL" ||
		*u.TLS != (TLS{CertFile: "c", ServerName: "n", Unverified: true}) {
		t.Errorf("got %#v, %v", u, err)
	}
	for _, text := range []string{
		"", "host", "amqp:host", "http://h", "amqp://:5672", "amqp://h:0", "amqp://h:65536", "amqp://h/a/b", "amqp://h?heartbeat=x", "amqps://h?verify=no",
		"amqp://u:12/secret@h", "amqp://u:12?secret@h", "amqp://u:12#secret@h", "amqp://u:secret", "amqp://u:secret%@h", "amqps://h?password=secret",
	} {
		if _, err := ParseURI(text, "/"); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestFormerKeysYieldToPresentOnes(t *testing.T) {
	value := field.Table{{Name: "src-uri", Value: field.String("amqp://")}, {Name: "dest-uri", Value: field.String("amqp://")}}.
		With("src-queue", field.String("q")).With("prefetch-count", field.Int(1)).With("delete-after", field.Int(2)).With("src-queue-args", field.Array())
	if s, err := ParseShovel(field.Nested(value)); err != nil || s.Prefetch != 1 || s.DeleteAfter != 2 || s.ReconnectDelay != 5*time.Second {
		t.Errorf("got %+v, %v", s, err)
	}
	value = value.With("src-prefetch-count", field.Int(0)).With("src-delete-after", field.String("never"))
	if s, err := ParseShovel(field.Nested(value)); err != nil || s.Prefetch != 65535 || s.DeleteAfter != Never {
		t.Errorf("got %+v, %v", s, err)
	}
	value = value.With("dest-protocol", field.String("amqp10")).With("dest-address", field.String("a"))
	if _, err := ParseShovel(field.Nested(value)); err == nil || !strings.Contains(err.Error(), "AMQP 1.0 is not supported") {
		t.Errorf("got %v", err)
	}
}

func FuzzNoPasswordIsShown(f *testing.F) {
	f.Add("p@ss/w:rd", "host:1/v?heartbeat=1")
	f.Add("1/x", "/")
	f.Fuzz(func(t *testing.T, password, rest string) {
		const mark = "hunter2"
		if strings.Contains(rest, mark) {
			return
		}
		for _, login := range []string{"u:" + password + mark, "me@example.org:" + password + mark, url.UserPassword("u", password+mark).String()} {
			text := "amqp://" + login + "@" + rest
			u, err := ParseURI(text, "/")
			if strings.Contains(u.String(), mark) || (err != nil && strings.Contains(err.Error(), mark)) {
				t.Errorf("%q is shown as %q, %v", text, u, err)
			}
			if err == nil && strings.Contains(Redact(text), mark) {
				t.Errorf("%q is redacted to %q", text, Redact(text))
			}
		}
	})
}
