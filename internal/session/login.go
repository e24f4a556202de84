package session

import (
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"

	"github.com/settmq/settmq/internal/auth"
)

// These refuse a login whose password or certificate was right.
var (
	ErrRemoteGuest = errors.New("the user guest may log in only from loopback; " +
		"to allow it from elsewhere, set SETTMQ_REMOTE_GUEST=true, or loopback_users = none in rabbitmq.conf")
	ErrLoopbackUser = errors.New("the user may log in only from loopback, as the setting loopback-users says")
	ErrForeignPage  = errors.New("a web page from another origin has to log in with the password of a user other than guest")
)

// The parts of a certificate that can name its user.
const (
	FromSubject    = "subject"
	FromCommonName = "common-name"
)

// Mechanisms returns the SASL mechanisms that there are.
func Mechanisms() []string { return []string{"ANONYMOUS", "PLAIN", "AMQPLAIN", "EXTERNAL"} }

// Offers reports whether clients may use a SASL mechanism.
func (b *Broker) Offers(mechanism string) bool {
	return len(b.config.Mechanisms) == 0 || slices.Contains(b.config.Mechanisms, mechanism)
}

func (b *Broker) loginByCertificate(c *x509.Certificate) (string, *auth.User, error) {
	if b.config.Backends.TokensOnly {
		return auth.DistinguishedName(c.RawSubject), nil, auth.ErrTokensOnly
	}
	name, user, err := b.config.Registry.Users.LoginByCertificate(c)
	from := FromCommonName
	if name == auth.DistinguishedName(c.RawSubject) {
		from = FromSubject
	}
	if only := b.config.CertificateLogin; err == nil && (only == FromSubject || only == FromCommonName) && from != only {
		return name, nil, fmt.Errorf("the certificate names a user by its %s, but tls-login-from is %s", from, only)
	}
	return name, user, err
}

// Credentials is what a client shows to log in.
type Credentials struct {
	// Protocol is the name under which the attempt is counted.
	Protocol string
	// Connection is the name of the client, unless it comes through the HTTP API.
	Connection string
	Peer       netip.Addr
	// Password may be an OAuth 2 access token, which names the user instead.
	User, Password string
	// Certificate, if not nil, has been verified, and names the user instead.
	Certificate *x509.Certificate
	// ForeignPage says that the client may be any page that a browser has open. It has the
	// address and the certificate of whoever visits it, and knows guest's password.
	ForeignPage bool
}

// Login returns the name that the client goes by, and the user if it may come in.
func (b *Broker) Login(c Credentials) (name string, user *auth.User, err error) {
	if b.carrier != nil {
		return b.carrier.login(c)
	}
	registry := b.config.Registry
	if c.Certificate != nil {
		name, user, err = b.loginByCertificate(c.Certificate)
	} else {
		name = c.User
		user, err = b.config.Backends.Login(registry.Users.Login, c.User, c.Password, registry.Env.Clock.Now().Std())
	}
	if err == nil {
		name = user.Name
		err = b.CheckOrigin(user, c.Peer)
	}
	if err == nil && c.ForeignPage && (user.Name == auth.Guest || c.Certificate != nil) {
		err = ErrForeignPage
	}
	b.Logins.Count(c.Protocol, err)
	if r := b.config.Registry; c.Connection != "" && r.Watched() {
		r.EmitLogin(name, c.Connection, c.Peer, err)
	}
	if err != nil {
		return name, nil, err
	}
	return name, user, nil
}

// CheckOrigin is the function of that name, with the broker's setting.
func (b *Broker) CheckOrigin(u *auth.User, peer netip.Addr) error {
	return CheckOrigin(u, peer, b.config.RemoteGuest, b.config.LoopbackUsers)
}

// CheckOrigin refuses the user guest anywhere but on the broker's machine, unless
// remoteGuest is set, and likewise the loopbackUsers.
func CheckOrigin(u *auth.User, peer netip.Addr, remoteGuest bool, loopbackUsers []string) error {
	switch {
	case peer.IsLoopback():
	case u.Name == auth.Guest && !remoteGuest:
		return ErrRemoteGuest
	case slices.Contains(loopbackUsers, u.Name):
		return ErrLoopbackUser
	}
	return nil
}

// Attempts counts logins.
type Attempts struct{ Succeeded, Failed int64 }

// Logins counts the attempts to log in, by protocol.
type Logins struct {
	mu         sync.Mutex
	byProtocol map[string]Attempts
}

// Count records an attempt, which failed if err is not nil.
func (l *Logins) Count(protocol string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byProtocol == nil {
		l.byProtocol = map[string]Attempts{}
	}
	n := l.byProtocol[protocol]
	if err == nil {
		n.Succeeded++
	} else {
		n.Failed++
	}
	l.byProtocol[protocol] = n
}

// Read returns the counts.
func (l *Logins) Read() map[string]Attempts {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.byProtocol)
}

// Reset starts the counts from zero.
func (l *Logins) Reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	clear(l.byProtocol)
}
