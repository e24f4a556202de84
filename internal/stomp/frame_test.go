package stomp

import (
	"slices"
	"strings"
	"testing"
)

// However much of a frame has come, the parser waits or gives the verdict that it gives for
// the whole, and what it has read survives being written and read again.
func FuzzHead(f *testing.F) {
	for _, seed := range []string{"SEND\ndestination:/queue/a\n\n", "ACK\r\nid:a\\cb\\\\\r\nid:2\r\n\r\n", "BEGIN\n:\n\x00", "SEN", "NACK\na:\\"} {
		f.Add([]byte(seed), uint8(v12), uint16(7))
	}
	f.Fuzz(func(t *testing.T, input []byte, number uint8, cut uint16) {
		const limit = 200
		v := version(number) % (unagreed + 1)
		var whole, part, again frame
		n, err := whole.parseHead(input, v, limit)
		if n > min(len(input), limit) || (n > 0 && err != nil) || (n == 0 && err == nil && len(input) >= limit) {
			t.Fatalf("used %d of %d bytes: %v", n, len(input), err)
		}
		start := input[:int(cut)%(len(input)+1)]
		got, partErr := part.parseHead(start, v, limit)
		if (partErr != nil && err == nil) || (got > 0 && got != n) || (n > 0 && len(start) >= n && got != n) {
			t.Fatalf("the start gives %d, %v, and the whole %d, %v", got, partErr, n, err)
		}
		if n == 0 {
			return
		}
		written := []byte(whole.command + "\n")
		for _, h := range whole.headers {
			written = appendHeader(written, v12, h.name, h.value)
		}
		want := slices.DeleteFunc(whole.headers, func(h header) bool { return h.name == "" })
		if _, err := again.parseHead(append(written, '\n'), v12, 4*limit); err != nil || !slices.Equal(again.headers, want) {
			t.Fatalf("wrote %q, and read %q: %v", want, again.headers, err)
		}
	})
}

// No text of a publisher's can end a header, or a frame.
func FuzzWrittenHeader(f *testing.F) {
	f.Add("a:b\n", "c\r\n\nd\\n")
	f.Fuzz(func(t *testing.T, name, value string) {
		for v := range unagreed {
			for _, line := range []string{string(appendHeader(nil, v, name, value)), string(appendDestination(nil, v, name, value))} {
				if strings.Contains(line, "\x00") || strings.IndexByte(line, '\n') != len(line)-1 || line == "\n" {
					t.Fatalf("version %s is sent %q", versionNames[v], line)
				}
			}
		}
	})
}
