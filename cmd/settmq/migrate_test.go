//go:build unix

package main

import (
	"encoding/pem"
	"net/url"
	"strings"
	"testing"
)

func TestMigrateOverTLS(t *testing.T) {
	t.Parallel()
	ca := newIdentity(t, commonName("ca"), nil)
	server, client := newIdentity(t, commonName("server"), ca), newIdentity(t, commonName("client"), ca)
	secure := []string{"--amqp-addr=off", "--https-addr=127.0.0.1:0"}
	from, to := serveTLS(t, server, secure...), serveTLS(t, server, secure...)
	strict := serveTLS(t, server, append(secure, "--tls-client-ca", ca.certFile)...)
	on := func(c *child, words ...string) *child {
		return spawn(t, append(words, "--url", c.url("https"), "--ca-file", ca.certFile)...)
	}
	moves := func(to *child, flags ...string) {
		t.Helper()
		on(from, "publish", "", "q", "hello").succeeds()
		on(to, append([]string{"migrate", "--messages"}, flags...)...).succeeds()
		if out := on(to, "peek", "q").succeeds(); strings.Count(out, "hello") != 1 {
			t.Errorf("the queue has:\n%s", out)
		}
		on(to, "purge", "q").succeeds()
	}
	on(from, "declare", "queue", "q").succeeds()
	moves(to, "--from", from.url("https"))
	moves(to, "--from", from.url("http")) // which names only a TLS listener

	on(strict, "migrate", "--messages", "--from", from.url("https")).failsWith("--to-amqp", "certfile")
	files := url.Values{
		"certfile": {tempFileWith(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: client.Leaf.Raw})))}, "keyfile": {client.keyFile},
	}
	moves(strict, "--from", from.url("https"), "--to-amqp", strict.url("amqps")+"?"+files.Encode())

	stranger := serveTLS(t, newIdentity(t, commonName("server"), nil), secure...)
	on(to, "migrate", "--messages", "--from", stranger.url("https")).failsWith("unknown authority")
	on(to, "migrate", "--messages", "--from", from.url("https"), "--from-amqp", stranger.url("amqps")).failsWith("unknown authority")
}
