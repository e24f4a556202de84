package auth

import (
	"net/url"
	"strings"
)

// Wildcard is a pattern in a scope. A star stands for any text, and {vhost} for the name of
// the vhost. The rest is percent-encoded, as in the query of a URL.
type Wildcard string

// VHostVariable stands for the name of the vhost in a Wildcard.
const VHostVariable = "{vhost}"

// Match reports whether the whole of text fits w.
func (w Wildcard) Match(text, vhost string) bool {
	if w == "*" {
		return true
	}
	var room [4]string
	return w.appendSegments(room[:0], vhost).match(text)
}

// segments is the plain text between the stars of a Wildcard. With none, it matches nothing.
type segments []string

func (w Wildcard) appendSegments(s segments, vhost string) segments {
	for part := range strings.SplitSeq(string(w), "*") {
		if strings.Contains(part, VHostVariable) {
			part = strings.ReplaceAll(part, VHostVariable, url.QueryEscape(vhost))
		}
		plain, err := url.QueryUnescape(part)
		if err != nil {
			return nil
		}
		s = append(s, plain)
	}
	return s
}

// match takes the first place of each segment and never goes back, as RabbitMQ does. So
// *.log does not match a.log.log, and a token has no right here that it lacks there.
func (s segments) match(text string) bool {
	if len(s) == 0 {
		return false
	}
	rest, found := strings.CutPrefix(text, s[0])
	for i := 1; found && i < len(s); i++ {
		if i == len(s)-1 && s[i] == "" {
			return true
		}
		if rest == "" {
			return false
		}
		_, rest, found = strings.Cut(rest, s[i])
	}
	return found && rest == ""
}
