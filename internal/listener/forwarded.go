package listener

import (
	"net/http"
	"net/netip"
	"strings"
)

// ForwardedFromAfar reports whether a proxy says that a request has come from anywhere but
// loopback. A proxy on the broker's machine would otherwise let the whole network in as guest.
// A client can add to these headers, but that only ever takes rights away from it.
func ForwardedFromAfar(h http.Header) bool {
	for _, name := range []string{"X-Forwarded-For", "X-Real-Ip"} {
		for hop := range strings.FieldsFuncSeq(strings.Join(h.Values(name), ","), isSeparator) {
			if !namesLoopback(hop) {
				return true
			}
		}
	}
	for pair := range strings.FieldsFuncSeq(strings.Join(h.Values("Forwarded"), ","), isSeparator) {
		if name, hop, _ := strings.Cut(pair, "="); strings.EqualFold(name, "for") && !namesLoopback(strings.Trim(hop, `"`)) {
			return true
		}
	}
	return false
}

func isSeparator(r rune) bool { return strings.ContainsRune(",; \t", r) }

func namesLoopback(hop string) bool {
	if withPort, err := netip.ParseAddrPort(hop); err == nil {
		return withPort.Addr().IsLoopback()
	}
	addr, _ := netip.ParseAddr(strings.Trim(hop, "[]")) // "unknown" and the like are not loopback
	return addr.IsLoopback()
}
