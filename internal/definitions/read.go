package definitions

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/importer"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
)

// The components under which RabbitMQ keeps two of its features as parameters.
const (
	LimitsComponent         = "vhost-limits"
	OperatorPolicyComponent = "operator_policy"
)

const argType = "x-queue-type"

// VHost reads a vhost's metadata, which an export nests and a request does not.
func (o *Object) VHost() (m vhost.Metadata) {
	read := func(o *Object) {
		if !o.absentObject("description") { // Erlang's empty string is []
			m.Description = cmp.Or(o.Text("description"), m.Description)
		}
		if tags := o.List("tags"); len(tags) > 0 {
			m.Tags = tags
		}
		// RabbitMQ 3 wrote "undefined" for none.
		if typ := cmp.Or(o.Text("default_queue_type"), o.Text("defaultqueuetype")); typ != "" && typ != "undefined" {
			m.DefaultQueueType = queueType(typ)
		}
		m.Protected = o.Bool("protected_from_deletion", m.Protected)
	}
	read(o)
	o.Nested("metadata", read)
	return m
}

// queueType also takes the name of a type's module, which some releases of
// RabbitMQ wrote in its place.
func queueType(name string) queue.Type {
	if typ := queue.Type(strings.TrimSuffix(strings.TrimPrefix(name, "rabbit_"), "_queue")); typ.Known() && name == "rabbit_"+string(typ)+"_queue" {
		return typ
	}
	return queue.Type(name)
}

// Limits reads an object of limits, whose names check must accept.
func (o *Object) Limits(name string, check func(string) error) map[string]int64 {
	limits := map[string]int64{}
	o.Nested(name, func(o *Object) {
		for _, limit := range slices.Sorted(maps.Keys(o.members)) {
			o.Fail(detail(check(limit)))
			o.Require(limit)
			limits[limit] = o.Int(limit)
		}
	})
	return limits
}

// User reads a user's password, tags and limits, and returns how to set them.
// As in RabbitMQ, a user given no password cannot log in with one.
func (o *Object) User() func(*auth.User) {
	var password auth.Password
	switch clear, hash := o.Text("password"), o.Text("password_hash"); {
	case clear != "" && hash != "":
		o.Fail(errors.New("password and password_hash are both present"))
	case clear != "":
		password = auth.HashPassword(clear)
	default:
		var err error
		password, err = auth.ImportPassword(o.Text("hashing_algorithm"), hash)
		if errors.Is(err, auth.ErrUnusable) {
			o.note("the user is there, but cannot log in with a password: %v", err)
		} else {
			o.Fail(err)
		}
	}
	tags, limits := o.List("tags"), o.Limits("limits", vhost.CheckUserLimit)
	if !o.Has("tags") && o.Bool("administrator", false) { // the form from before there were tags
		tags = []string{"administrator"}
	}
	return func(u *auth.User) {
		u.Password, u.Tags = password, tags
		maps.Copy(u.Limits, limits)
	}
}

// Grants reads the permissions that come with a user, by vhost.
func (o *Object) Grants(user string) (all []importer.Entry[importer.UserChange]) {
	o.Nested("permissions", func(o *Object) {
		for _, in := range slices.Sorted(maps.Keys(o.members)) {
			o.Nested(in, func(o *Object) {
				all = append(all, importer.Entry[importer.UserChange]{VHost: in, Value: o.grant(user, in)})
			})
		}
	})
	return all
}

func (o *Object) grant(user, in string) importer.UserChange {
	permission := o.Permission()
	return importer.UserChange{Name: user, Apply: func(u *auth.User) { u.Permissions[in] = permission }}
}

// Permission reads a user's permission in a vhost.
func (o *Object) Permission() auth.Permission {
	o.Require("configure", "write", "read")
	return auth.Permission{Configure: o.Pattern("configure"), Write: o.Pattern("write"), Read: o.Pattern("read")}
}

// TopicPermission reads a topic permission, and returns how to set it.
func (o *Object) TopicPermission(vhost string) func(*auth.User) (created bool) {
	o.Require("exchange", "write", "read")
	name, p := o.Text("exchange"), auth.TopicPermission{Write: o.Pattern("write"), Read: o.Pattern("read")}
	return func(u *auth.User) bool {
		if u.Topics[vhost] == nil {
			u.Topics[vhost] = map[string]auth.TopicPermission{}
		}
		_, existed := u.Topics[vhost][name]
		u.Topics[vhost][name] = p
		return !existed
	}
}

// Policy reads a policy or an operator policy.
func (o *Object) Policy(name string, operator bool) vhost.Policy {
	o.Require("pattern", "definition")
	priority, exact := o.rounded("priority")
	if !exact {
		o.note("the priority %.30s of policy '%s' was rounded to %d", o.bare("priority"), name, priority)
	}
	return vhost.Policy{
		Name: name, Operator: operator, Pattern: o.Pattern("pattern"), ApplyTo: cmp.Or(o.Text("apply-to"), "all"),
		Priority: priority, Definition: o.Table("definition"),
	}
}

// Exchange reads an exchange.
func (o *Object) Exchange(name string, durable bool) exchange.Definition {
	return exchange.Definition{
		Name: name, Type: cmp.Or(o.Text("type"), "direct"), Durable: o.Bool("durable", durable),
		AutoDelete: o.Bool("auto_delete", false), Internal: o.Bool("internal", false), Arguments: o.Table("arguments"),
	}
}

// Queue reads a queue.
func (o *Object) Queue(name string, durable bool) queue.Definition {
	def := queue.Definition{
		Name: name, Durable: o.Bool("durable", durable), AutoDelete: o.Bool("auto_delete", false), Arguments: o.Table("arguments"),
	}
	if written := def.DeclaredType(); queueType(string(written)) != written {
		def.Arguments = def.Arguments.With(argType, field.String(string(queueType(string(written)))))
	}
	return def
}
