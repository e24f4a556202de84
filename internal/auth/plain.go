package auth

import (
	"errors"
	"strings"
)

// ParsePlain reads the response of SASL's PLAIN. Nobody may ask to act as another user.
func ParsePlain(response string) (user, password string, err error) {
	parts := strings.SplitN(response, "\x00", 3)
	if len(parts) != 3 || (parts[0] != "" && parts[0] != parts[1]) {
		return "", "", errors.New("malformed response")
	}
	return parts[1], parts[2], nil
}
