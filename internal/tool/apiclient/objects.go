package apiclient

import (
	"context"
	"errors"
	"net/http"
	"reflect"
	"strings"
)

// Object is a JSON object as the broker sent it, for when every field must be
// kept: a field table, or an answer that is only shown.
type Object map[string]any

// At returns the value at a path such as "message_stats.publish", or nil.
func (o Object) At(path string) any {
	if value, found := o[path]; found {
		return value
	}
	name, rest, _ := strings.Cut(path, ".")
	if inner, ok := o[name].(map[string]any); ok {
		return Object(inner).At(rest)
	}
	return nil
}

// Skipped is an entry of a definitions file that the broker left out.
type Skipped struct {
	Entry  string `json:"entry"`
	Reason string `json:"reason"`
}

// Import loads a definitions file into one vhost, or with "" the whole broker.
func (c *Client) Import(ctx context.Context, vhost string, definitions []byte) ([]Skipped, error) {
	answer := struct{ Skipped []Skipped }{[]Skipped{}}
	err := c.Do(ctx, http.MethodPost, Within("definitions", vhost), definitions, &answer)
	return answer.Skipped, err
}

// Within returns the path of a list in one vhost, or with "" in all.
func Within(list, vhost string) string {
	if vhost == "" {
		return list
	}
	return Path(list, vhost)
}

// Binding leads from an exchange to a queue or to another exchange.
type Binding struct {
	VHost           string `json:"vhost"`
	Source          string `json:"source"`
	Destination     string `json:"destination"`
	DestinationType string `json:"destination_type"` // "queue" or "exchange"
	RoutingKey      string `json:"routing_key"`
	Arguments       Object `json:"arguments"`
	PropertiesKey   string `json:"properties_key,omitempty"`
}

func (b Binding) path() string {
	return Path("bindings", b.VHost, "e", b.Source, b.DestinationType[:1], b.Destination)
}

// Bind creates b.
func (c *Client) Bind(ctx context.Context, b Binding) error {
	return c.Do(ctx, http.MethodPost, b.path(), Object{"routing_key": b.RoutingKey, "arguments": b.Arguments}, nil)
}

// Unbind removes the binding with b's ends, key and arguments.
func (c *Client) Unbind(ctx context.Context, b Binding) error {
	var between []Binding
	if err := c.Get(ctx, b.path(), &between); err != nil {
		return err
	}
	for _, other := range between {
		sameArguments := len(other.Arguments)+len(b.Arguments) == 0 || reflect.DeepEqual(other.Arguments, b.Arguments)
		if other.RoutingKey == b.RoutingKey && sameArguments {
			return c.Do(ctx, http.MethodDelete, b.path()+"/"+Path(other.PropertiesKey), nil, nil)
		}
	}
	return errors.New("no binding between the two has that key and those arguments")
}

// UpdateUser changes the fields of a user that are in changes. The API would
// clear the tags or the password of a user who is put without them.
func (c *Client) UpdateUser(ctx context.Context, name string, changes Object) error {
	var user Object
	if err := c.Get(ctx, Path("users", name), &user); err != nil {
		return err
	}
	if changes["tags"] == nil {
		changes["tags"] = user["tags"]
	}
	if changes["password"] == nil {
		changes["password_hash"], changes["hashing_algorithm"] = user["password_hash"], user["hashing_algorithm"]
	}
	return c.Do(ctx, http.MethodPut, Path("users", name), changes, nil)
}
