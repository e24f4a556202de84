package oauth

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/reply"
)

func describe(u *auth.User) string {
	words := append([]string{u.Name}, u.Tags...)
	for _, s := range u.Token.Scopes {
		text := fmt.Sprintf("%s:%s/%s", s.Right, s.VHost, s.Name)
		if s.Key != nil {
			text += "/" + string(*s.Key)
		}
		words = append(words, text)
	}
	return strings.Join(words, " ")
}

var everyKind = Config{
	Audience: "mq", ScopeClaims: []string{"roles", "realm.groups.roles", "https://example.com/roles"}, ResourceType: "broker",
	ScopeAliases: map[string][]string{"admin": {"mq.tag:administrator", "reader"}, "reader": {"mq.read:*/*"}}, UserClaims: []string{"login", "email"},
}

var claimCases = [][2]string{
	{`{}`, "unknown"},
	{`{"client_id":"c"}`, "c"},
	{`{"client_id":"c","sub":"s","login":7}`, "s"},
	{`{"sub":"s","email":"e","login":"l"}`, "l"},
	{`{"scope":"openid  mq.read:a/b mq.tag:management other.write:*/* write:*/*"}`, "unknown management read:a/b"},
	{`{"scope":["mq.write:a/b/c",7,null,"mq.read:a","mq.read:a/b/c/d","mq.delete:a/b","mq.tag:"]}`, "unknown write:a/b/c"},
	{`{"scope":"admin"}`, "unknown administrator"},
	{`{"roles":["reader"]}`, "unknown read:*/*"},
	{`{"roles":{"mq":"read:a/b","other":["write:a/b"]}}`, "unknown read:a/b"},
	{`{"realm":{"groups":[{"roles":["mq.read:a/b"]},3,{"roles":"mq.write:a/b"}]}}`, "unknown read:a/b write:a/b"},
	{`{"https://example.com/roles":["reader"]}`, "unknown read:*/*"},
	{`{"authorization":{"permissions":[{"scopes":["mq.read:a/b"]}]}}`, "unknown read:a/b"},
	{`{"sub":"al","scope":"mq.read:*/{vhost}-{sub}-*/{team}"}`, "al read:*/{vhost}-al-*/team"},
	{`{"sub":"*/{vhost}+%","scope":"mq.read:v/{sub}"}`, "*/{vhost}+% read:v/%2A%2F%7Bvhost%7D%2B%25"},
	{`{"sub":"a.#","scope":"mq.read:v/x/{sub}"}`, "a.# read:v/x"},
	{`{"scope":"mq.read:v/{sub mq.read:v/{a.b}"}`, "unknown"},
	{
		`{"authorization_details":[{"type":"broker","locations":["cluster:m*/vhost:v/queue:q","cluster:other"],"actions":["read","monitoring","impersonator"]},
		{"type":"other","locations":"cluster:mq","actions":"write"},{"type":"broker","locations":"vhost:v","actions":"write"},
		{"type":"broker","locations":"cluster:mq/queue:q/exchange:x","actions":"write"}]}`,
		"unknown monitoring read:v/q/*",
	},
}

func TestClaimsBecomeRights(t *testing.T) {
	for _, test := range claimCases {
		var c claims
		if err := json.Unmarshal([]byte(test[0]), &c); err != nil {
			t.Fatal(err)
		}
		if got := describe(must(everyKind.userOf(c, time.Time{}))); got != test[1] {
			t.Errorf("%s\n got %s\nwant %s", test[0], got, test[1])
		}
	}
	for prefix, want := range map[string]string{NoPrefix: "unknown read:a/b", "api://": "unknown write:a/b"} {
		config := Config{Audience: "mq", ScopePrefix: prefix}
		if got := describe(must(config.userOf(claims{"scope": []byte(`"read:a/b api://write:a/b mq.tag:x"`)}, time.Time{}))); got != want {
			t.Errorf("with the prefix %s: %s", prefix, got)
		}
	}
}

func TestTooManyScopesAreRefused(t *testing.T) {
	var scopes []string
	for i := range maxScopes + 1 {
		scopes = append(scopes, fmt.Sprint("mq.read:a/", i))
	}
	if _, err := everyKind.userOf(claims{"scope": must(json.Marshal(scopes))}, time.Time{}); err == nil {
		t.Error("they are taken")
	}
}

func FuzzClaims(f *testing.F) {
	for _, test := range claimCases {
		f.Add(test[0], "name")
	}
	f.Fuzz(func(t *testing.T, text, name string) {
		var c claims
		if json.Unmarshal([]byte(text), &c) == nil {
			if u, err := everyKind.userOf(c, time.Time{}); err == nil {
				_ = u.TopicGuard(auth.Read, reply.Exchange(name, name)).Check(name) // it only has to return
			}
		}
		// Whatever a claim holds, it names one queue.
		c = claims{"x": must(json.Marshal(name))}
		if w, ok := expand("q-{x}", c, false); ok && (!w.Match("q-"+c.text("x"), "v") || w.Match("q-"+c.text("x")+"z", "v")) {
			t.Errorf("%q became %q", name, w)
		}
	})
}
