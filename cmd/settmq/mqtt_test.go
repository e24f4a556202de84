package main

import (
	"crypto/tls"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/settmq/settmq/internal/mqtt/mqtttest"
	"github.com/settmq/settmq/internal/mqtt/packet"
)

func (c *child) listenerAt(listener string) string {
	c.t.Helper()
	return strings.TrimPrefix(c.await(&c.stdout, `(?m)^`+listener+` is at \S+\n`), listener+" is at ")
}

func TestMQTTLogsInByCertificate(t *testing.T) {
	t.Parallel()
	ca := newIdentity(t, commonName("ca"), nil)
	definitions := tempFileWith(t, `{
		"vhosts": [{"name": "devices"}], "users": [{"name": "meter", "password_hash": "", "tags": ""}],
		"permissions": [{"user": "meter", "vhost": "devices", "configure": ".*", "write": ".*", "read": ".*"}],
		"global_parameters": [{"name": "mqtt_default_vhosts", "value": {"CN=meter": "devices"}}]}`)
	c := serveTLS(t, newIdentity(t, commonName("server"), ca), "--tls-client-ca", ca.certFile, "--mqtts-addr=127.0.0.1:0", "--definitions", definitions)
	for name, want := range map[string]packet.Code{"meter": packet.Success, "stranger": packet.BadCredentials} {
		socket, err := tls.Dial("tcp", c.listenerAt("mqtts"), ca.trustedBy(newIdentity(t, commonName(name), ca)))
		c.must(err)
		client := mqtttest.Over(socket, c.must).Connect(packet.Connect{Version: packet.V5})
		if client.Code != want {
			t.Errorf("the certificate of %s gets 0x%02X, want 0x%02X", name, client.Code, want)
		}
		client.Close()
	}
}

func TestMQTTKeepsAForeignPageFromBeingGuest(t *testing.T) {
	t.Parallel()
	c := spawn(t, "serve", "--in-memory", "--web-mqtt-addr=127.0.0.1:0")
	url := "ws://" + c.listenerAt("web-mqtt") + "/ws"
	for origin, want := range map[string]packet.Code{"http://" + c.listenerAt("web-mqtt"): packet.Success, "https://elsewhere.example": packet.NotAuthorized} {
		ws, _, err := websocket.Dial(t.Context(), url, &websocket.DialOptions{Subprotocols: []string{"mqtt"}, HTTPHeader: http.Header{"Origin": {origin}}})
		c.must(err)
		client := mqtttest.Over(websocket.NetConn(t.Context(), ws, websocket.MessageBinary), c.must).Connect(packet.Connect{Version: packet.V5})
		if client.Code != want {
			t.Errorf("a page from %s gets 0x%02X, want 0x%02X", origin, client.Code, want)
		}
		_ = ws.CloseNow() // the broker may have closed it
	}
	if _, response, err := websocket.Dial(t.Context(), url, nil); err == nil || response.StatusCode != http.StatusBadRequest {
		t.Errorf("without the subprotocol: got %v", err)
	}
}
