package message

import (
	"bytes"
	"errors"
	"fmt"
)

// MaxTTL is the longest time to live that RabbitMQ accepts, in milliseconds:
// ten years of 365 days.
const MaxTTL int64 = 10 * 365 * 24 * 60 * 60 * 1000

var errNoInteger = errors.New("no_integer")

// ParseExpiration reads the expiration property: decimal digits, after an
// optional sign, for 0 to MaxTTL milliseconds. An error's text is what RabbitMQ
// puts after "invalid expiration '…': ".
func ParseExpiration(b []byte) (ms int64, err error) {
	negative := len(b) > 0 && b[0] == '-'
	if negative || len(b) > 0 && b[0] == '+' {
		b = b[1:]
	}
	n := 0
	for ; n < len(b) && '0' <= b[n] && b[n] <= '9'; n++ {
		ms = min(ms*10+int64(b[n]-'0'), MaxTTL+1)
	}
	switch {
	case n == 0:
		return 0, errNoInteger
	case n < len(b):
		return 0, fmt.Errorf("{leftover_string,%q}", string(b[n:]))
	case negative && ms > 0:
		return 0, fmt.Errorf("{value_negative,-%s}", string(bytes.TrimLeft(b, "0")))
	case ms > MaxTTL:
		return 0, fmt.Errorf("{value_too_large,%s}", string(bytes.TrimLeft(b, "0")))
	}
	return ms, nil
}
