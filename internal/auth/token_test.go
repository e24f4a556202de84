package auth

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"github.com/settmq/settmq/internal/reply"
)

func TestWildcard(t *testing.T) {
	for _, c := range []struct {
		pattern     Wildcard
		text, vhost string
		want        bool
	}{
		{"*", "", "", true},
		{"", "", "", true},
		{"", "a", "", false},
		{"a", "ab", "", false},
		{"a*", "a", "", true},
		{"a*", "ba", "", false},
		{"*a", "ba", "", true},
		{"*a", "ab", "", false},
		{"a*b*c", "a-b-c", "", true},
		{"a*b*c", "a-c-b", "", false},
		{"a*b*c*d*e*f", "abcdef", "", true},
		{"a**", "ab", "", true},
		{"*.log", "a.log.log", "", false},
		{"a.c", "abc", "", false},
		{"%2F", "/", "", true},
		{"%2a", "*", "", true},
		{"%2a", "a", "", false},
		{"a+b", "a b", "", true},
		{"a*%zz", "a", "", false},
		{"q-{vhost}-*", "q-/-1", "/", true},
		{"q-{vhost}", "q-other", "*", false},
		{"q-{vhost}", "q-a+b", "a+b", true},
		{"%7Bvhost%7D", "v", "v", false},
	} {
		if got := c.pattern.Match(c.text, c.vhost); got != c.want {
			t.Errorf("%q on %q in vhost %q: got %v", c.pattern, c.text, c.vhost, got)
		}
	}
}

func TestTokenKeepsItsRightsThroughJSON(t *testing.T) {
	sent := &User{Name: "app", Tags: []string{"management"}, Token: &Token{Expires: time.Unix(1<<31, 0).UTC(), Scopes: []Scope{
		{Right: Read, VHost: "shop", Name: "orders-*"},
		{Right: Write, VHost: "shop", Name: "events", Key: new(Wildcard("eu.*"))},
		{Right: Write, VHost: "shop", Name: "logs", Key: new(Wildcard("*"))},
		{Right: Write, VHost: "shop", Name: "amq.*"},
	}}}
	text, err := json.Marshal(sent)
	u := new(User)
	if err != nil || json.Unmarshal(text, u) != nil || !reflect.DeepEqual(u, sent) {
		t.Fatalf("%s came back as %+v: %v", text, u, err)
	}
	topic := func(exchange, key string) error {
		return u.TopicGuard(Write, reply.Exchange("shop", exchange)).Check(key)
	}
	for i, err := range []error{
		u.CheckVHost("shop"), u.Check(Read, reply.Queue("shop", "orders-1")), u.Check(Write, reply.Exchange("shop", "")),
		topic("events", "eu.paid"), topic("logs", "any"),
	} {
		if err != nil {
			t.Errorf("allowed %d: %v", i, err)
		}
	}
	for i, err := range []error{
		u.CheckVHost("/"), u.Check(Read, reply.Queue("/", "orders-1")), u.Check(Configure, reply.Queue("shop", "orders-1")),
		topic("events", "us.paid"), topic("amq.topic", ""),
	} {
		if err == nil {
			t.Errorf("refused %d is allowed", i)
		}
	}
}
