package spec

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// URI is a vhost of this broker or of another, with the way in. Its String has no secret.
type URI struct {
	// Address is HOST:PORT, or empty for this broker.
	Address string
	VHost   string
	// Login is nil if the URI has none.
	Login *url.Userinfo
	// Mechanisms are those of SASL, in the order of preference. Empty is PLAIN.
	Mechanisms           []string
	Heartbeat, Timeout   time.Duration
	ChannelMax, FrameMax int
	TLS                  *TLS // nil for none

	shown string
}

// TLS is what an amqps URI says beyond its address.
type TLS struct {
	CAFile, CertFile, KeyFile, ServerName string
	Unverified                            bool
}

// Local reports whether u names this broker.
func (u URI) Local() bool { return u.Address == "" }

// Here returns the URI of a vhost of this broker.
func Here(vhost string) URI { return URI{VHost: vhost, shown: "amqp:///" + url.PathEscape(vhost)} }

// String returns the URI without its login and its query, as RabbitMQ shows it.
func (u URI) String() string { return u.shown }

var errURI = errors.New("must be a URI such as amqp://user:password@host:5672/vhost, or amqp:// for this broker; " +
	"write any of @ : / ? # % and space in a user, password or vhost as %40 %3A %2F %3F %23 %25 and %20")

// ParseURI reads a URI as RabbitMQ's own client does. Its error goes after the name of a key.
func ParseURI(text, defaultVHost string) (URI, error) {
	parsed, err := url.Parse(strings.TrimSpace(text))
	if err != nil || (parsed.Scheme != "amqp" && parsed.Scheme != "amqps") || !strings.Contains(text, "://") || parsed.Opaque != "" {
		return URI{}, errURI
	}
	// After a bare slash in a password, the rest of that would be shown as the vhost.
	path := parsed.EscapedPath()
	if strings.Count(path, "/") > 1 || strings.Contains(path+parsed.RawQuery, "@") || strings.Contains(text, "#") {
		return URI{}, errURI
	}
	u := URI{VHost: strings.TrimPrefix(parsed.Path, "/"), Login: parsed.User, shown: parsed.Scheme + "://" + parsed.Host + path}
	if u.VHost == "" {
		u.VHost = defaultVHost
	}
	if parsed.Host == "" {
		return u, nil
	}
	port := parsed.Port()
	if port == "" {
		port = map[string]string{"amqp": "5672", "amqps": "5671"}[parsed.Scheme]
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || parsed.Hostname() == "" || len(u.VHost) > math.MaxUint8 {
		return URI{}, errURI
	}
	u.Address = net.JoinHostPort(parsed.Hostname(), port)
	query, err := url.ParseQuery(parsed.RawQuery)
	if err != nil {
		return URI{}, errURI
	}
	if parsed.Scheme == "amqps" {
		u.TLS = &TLS{ServerName: parsed.Hostname()}
	}
	return u, u.readQuery(query)
}

func (u *URI) readQuery(query url.Values) (err error) {
	number := func(name string, otherwise uint64, bits int) uint64 {
		if !query.Has(name) {
			return otherwise
		}
		n, fault := strconv.ParseUint(query.Get(name), 10, bits)
		if fault != nil {
			err = fmt.Errorf("has a %s that is not a whole number below %d", name, uint64(1)<<bits)
		}
		return n
	}
	u.Heartbeat = time.Duration(number("heartbeat", 10, 16)) * time.Second
	u.Timeout = time.Duration(number("connection_timeout", 60_000, 31)) * time.Millisecond
	u.ChannelMax, u.FrameMax = int(number("channel_max", 0, 16)), int(number("frame_max", 0, 31))
	for _, name := range query["auth_mechanism"] {
		name = strings.ToUpper(strings.TrimPrefix(name, "amqp_auth_mechanisms:"))
		if name != "PLAIN" && name != "AMQPLAIN" && name != "EXTERNAL" {
			return errors.New("has an auth_mechanism other than plain, amqplain and external")
		}
		u.Mechanisms = append(u.Mechanisms, name)
	}
	if u.TLS == nil {
		return err
	}
	t := u.TLS
	t.CAFile, t.CertFile, t.KeyFile = query.Get("cacertfile"), query.Get("certfile"), query.Get("keyfile")
	if name := query.Get("server_name_indication"); name != "" && name != "disable" {
		t.ServerName = name
	}
	switch verify := query.Get("verify"); {
	case verify != "" && verify != "verify_peer" && verify != "verify_none":
		return errors.New("has a verify that is neither verify_peer nor verify_none")
	case query.Has("password"):
		return errors.New("has a password for its keyfile, and an encrypted key is not supported")
	default:
		t.Unverified = verify == "verify_none"
	}
	return err
}

var (
	logins    = regexp.MustCompile(`(?i)(amqps?:\\?/\\?/[^:/"]*:)(\\.|[^"\\])*@`)
	passwords = regexp.MustCompile(`(?i)([?&]password=)[^&"]*`)
)

// Redact hides the passwords of the URIs in a text, which may be JSON.
func Redact(text string) string {
	return passwords.ReplaceAllString(logins.ReplaceAllString(text, "${1}[redacted]@"), "${1}[redacted]")
}
