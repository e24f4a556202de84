package oauth

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/settmq/settmq/internal/auth"
)

const (
	// clockSkew is how far an issuer's clock may be ahead. It does not lengthen a token's life.
	clockSkew    = time.Minute
	maxNameBytes = 255
	// lastSecond ends the year 9999, past which a time has no form in JSON.
	lastSecond = 253402300799
)

// claims is a JSON object. Its names are matched exactly, unlike those of a struct.
type claims map[string]json.RawMessage

// as returns a JSON value if it has the type T.
func as[T string | float64 | claims | []json.RawMessage](value json.RawMessage) (t T, ok bool) {
	var p *T // stays nil for null
	if json.Unmarshal(value, &p) != nil || p == nil {
		return t, false
	}
	return *p, true
}

func (c claims) text(name string) string {
	text, _ := as[string](c[name])
	return text
}

// words returns the words of a string, or the strings of a list.
func (c claims) words(name string) []string {
	if text, ok := as[string](c[name]); ok {
		return strings.FieldsFunc(text, func(r rune) bool { return r == ' ' })
	}
	return c.strings(name)
}

// strings returns a string, or the strings of a list.
func (c claims) strings(name string) (all []string) {
	for _, item := range items(c[name]) {
		if text, ok := as[string](item); ok {
			all = append(all, text)
		}
	}
	return all
}

// items returns the items of a list, or else the value itself.
func items(value json.RawMessage) []json.RawMessage {
	if list, ok := as[[]json.RawMessage](value); ok {
		return list
	}
	return []json.RawMessage{value}
}

// time returns the zero time for a claim that is missing.
func (c claims) time(name string) (time.Time, error) {
	if c[name] == nil {
		return time.Time{}, nil
	}
	seconds, ok := as[float64](c[name])
	if !ok {
		return time.Time{}, fmt.Errorf("the token's %s is no number", name)
	}
	return time.Unix(int64(min(max(seconds, 0), lastSecond)), 0).UTC(), nil
}

func (config *Config) checkClaims(c claims, now time.Time) (expires time.Time, err error) {
	expires, errExpires := c.time("exp")
	starts, errStarts := c.time("nbf")
	switch issuer := c.text("iss"); {
	case errExpires != nil || errStarts != nil:
		err = errors.Join(errExpires, errStarts)
	case expires.IsZero() && !config.OptionalExpiry:
		err = errors.New("the token has no exp, and so would never expire")
	case !expires.IsZero() && !now.Before(expires):
		err = fmt.Errorf("the token expired at %s", expires.Format(time.RFC3339))
	case now.Add(clockSkew).Before(starts):
		err = fmt.Errorf("the token is not valid before %s", starts.Format(time.RFC3339))
	case config.Issuer != "" && !config.AnyIssuer && issuer != config.Issuer:
		err = fmt.Errorf("the token's issuer is %.200q, and oauth-issuer is %q", issuer, config.Issuer)
	}
	return expires, err
}

// userOf is for claims whose signature is right.
func (config *Config) userOf(c claims, expires time.Time) (*auth.User, error) {
	u := &auth.User{Name: "unknown", Token: &auth.Token{Expires: expires}} // RabbitMQ's name for one who has none
	for _, claim := range slices.Concat(config.UserClaims, []string{"sub", "client_id"}) {
		if name := c.text(claim); name != "" {
			u.Name = name
			break
		}
	}
	if len(u.Name) > maxNameBytes {
		return nil, fmt.Errorf("the token's user name has %d bytes, and the limit is %d", len(u.Name), maxNameBytes)
	}
	if err := grant(u, config.scopesOf(c), c); err != nil {
		return nil, err
	}
	return u, nil
}
