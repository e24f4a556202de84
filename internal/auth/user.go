package auth

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/settmq/settmq/internal/pattern"
	"github.com/settmq/settmq/internal/reply"
)

// User is a user with all its rights. One that Users has handed out never
// changes. The JSON names are the stored form.
type User struct {
	Name     string   `json:"name"`
	Password Password `json:"password"`
	Tags     []string `json:"tags,omitempty"`
	// Permissions has an entry for each vhost that the user may open.
	Permissions map[string]Permission `json:"permissions,omitempty"`
	// Topics restricts routing keys, by vhost and then by topic exchange.
	Topics map[string]map[string]TopicPermission `json:"topics,omitempty"`
	// Limits holds max-connections and max-channels.
	Limits map[string]int64 `json:"limits,omitempty"`
	// Token is set for one who has logged in with a token, and then holds all the rights.
	// That is no stored user, not even one of the same name.
	Token *Token `json:"token,omitempty"`
}

// Permission says which names a user has each right on. An empty pattern
// allows nothing.
type Permission struct {
	Configure pattern.Pattern `json:"configure"`
	Write     pattern.Pattern `json:"write"`
	Read      pattern.Pattern `json:"read"`
}

// FullPermission allows everything.
func FullPermission() Permission {
	all := pattern.Everything()
	return Permission{all, all, all}
}

// TopicPermission says which routing keys a user may publish and bind with.
// In its patterns {username} and {vhost} stand for those names.
type TopicPermission struct {
	Write pattern.Pattern `json:"write"`
	Read  pattern.Pattern `json:"read"`
}

// Right is a kind of access.
type Right string

// The rights.
const (
	Configure Right = "configure"
	Write     Right = "write"
	Read      Right = "read"
)

// HasTag reports whether the user has any of the tags.
func (u *User) HasTag(tags ...string) bool {
	return slices.ContainsFunc(u.Tags, func(tag string) bool { return slices.Contains(tags, tag) })
}

// CheckVHost refuses a user who may not open the vhost.
func (u *User) CheckVHost(vhost string) error {
	_, allowed := u.Permissions[vhost]
	if u.Token != nil {
		allowed = u.Token.opens(vhost)
	}
	if !allowed && !u.IsOperator() {
		return reply.NotAllowed.Errorf("access to vhost '%s' refused for user '%s'", vhost, u.Name)
	}
	return nil
}

// Check refuses a user who lacks the right on a queue or an exchange.
func (u *User) Check(right Right, r reply.Resource) error {
	if r.Kind == "exchange" && r.Name == "" {
		r.Name = "amq.default"
	}
	if !u.has(right, r) && !u.IsOperator() {
		return reply.AccessRefused.Errorf("%s access to %s refused for user '%s'", right, r, u.Name)
	}
	return nil
}

func (u *User) has(right Right, r reply.Resource) bool {
	if u.Token != nil {
		return u.Token.allows(right, r.VHost, r.Name)
	}
	permission := u.Permissions[r.VHost]
	p := permission.Configure
	switch right {
	case Write:
		p = permission.Write
	case Read:
		p = permission.Read
	}
	return allows(p, r.Name)
}

func allows(p pattern.Pattern, name string) bool { return p.String() != "" && p.Match(name) }

// TopicGuard checks routing keys on one topic exchange. A nil one allows all.
type TopicGuard struct {
	user     string
	right    Right
	exchange reply.Resource
	keys     pattern.Pattern
	scoped   []segments // a token's keys
}

// TopicGuard returns the guard for the Write or Read right on a topic exchange.
func (u *User) TopicGuard(right Right, exchange reply.Resource) *TopicGuard {
	return u.ClientTopicGuard(right, exchange, "")
}

// ClientTopicGuard is TopicGuard for an MQTT client, whose identifier {client_id} stands for.
// One that holds a wildcard would be allowed the topics of all, and counts as none.
func (u *User) ClientTopicGuard(right Right, exchange reply.Resource, clientID string) *TopicGuard {
	if u.Token != nil {
		some, all := u.Token.keys(right, exchange.VHost, exchange.Name)
		if all {
			return nil
		}
		return &TopicGuard{user: u.Name, right: right, exchange: exchange, scoped: some}
	}
	permission, ok := u.Topics[exchange.VHost][exchange.Name]
	if !ok {
		return nil
	}
	keys := permission.Read
	if right == Write {
		keys = permission.Write
	}
	client := regexp.QuoteMeta(clientID)
	if clientID == "" || strings.ContainsAny(clientID, "*+#") {
		client = "{client_id}"
	}
	names := strings.NewReplacer("{username}", regexp.QuoteMeta(u.Name), "{vhost}", regexp.QuoteMeta(exchange.VHost), "{client_id}", client)
	// As in RabbitMQ, the empty pattern allows the empty key.
	if source := cmp.Or(names.Replace(keys.String()), "^$"); source != keys.String() {
		keys, _ = pattern.Compile(source) // what does not compile allows nothing
	}
	return &TopicGuard{user: u.Name, right: right, exchange: exchange, keys: keys}
}

// Check refuses a routing key that the pattern does not allow.
func (g *TopicGuard) Check(key string) error {
	if g == nil || allows(g.keys, key) || slices.ContainsFunc(g.scoped, func(s segments) bool { return s.match(key) }) {
		return nil
	}
	return reply.AccessRefused.Errorf("%s access to topic '%s' in %s refused for user '%s'", g.right, key, g.exchange, g.user)
}
