package listener

import (
	"net/http"
	"strings"
	"testing"
)

func TestForwardedFromAfar(t *testing.T) {
	for lines, want := range map[string]bool{
		"Accept: */*":                false,
		"X-Forwarded-For: 127.0.0.1": false,
		"X-Forwarded-For: ::1, ::ffff:127.0.0.1, 127.0.0.1:80":  false,
		`Forwarded: for="[::1]:4711";proto=https;by=192.0.2.1`:  false,
		"Forwarded: proto=https":                                false,
		"X-Forwarded-For: 192.0.2.1":                            true,
		"X-Forwarded-For: 127.0.0.1, 192.0.2.1":                 true,
		"X-Forwarded-For: 127.0.0.1\nX-Forwarded-For: unknown":  true,
		"X-Forwarded-For: 127.0.0.1\nX-Real-IP: 192.0.2.1":      true,
		`Forwarded: for=127.0.0.1;by=", For="[2001:db8::1]:80"`: true,
		"Forwarded: for=_hidden":                                true,
	} {
		h := http.Header{}
		for line := range strings.SplitSeq(lines, "\n") {
			name, value, _ := strings.Cut(line, ": ")
			h.Add(name, value)
		}
		if got := ForwardedFromAfar(h); got != want {
			t.Errorf("%q: got %v", lines, got)
		}
	}
}

// Whatever a client has sent, the hop that a proxy adds to it counts.
func FuzzForwardedFromAfar(f *testing.F) {
	f.Add(`for="127.0.0.1`)
	f.Fuzz(func(t *testing.T, sent string) {
		if !ForwardedFromAfar(http.Header{"Forwarded": {sent + ", for=192.0.2.1"}}) || !ForwardedFromAfar(http.Header{"X-Forwarded-For": {sent + ", 192.0.2.1"}}) {
			t.Errorf("%q hides the proxy's own hop", sent)
		}
	})
}
