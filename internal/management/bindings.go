package management

import (
	"crypto/sha256"
	"encoding/base64"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/session"
)

func argumentsHash(b session.BindingDefinition) string {
	if len(b.Arguments) == 0 {
		return ""
	}
	sum := sha256.Sum256([]byte(b.Arguments.Canonical()))
	return base64.RawURLEncoding.EncodeToString(sum[:9])
}

// propertiesKey tells apart the bindings between the same two ends.
func propertiesKey(b session.BindingDefinition) string {
	key, hash := strings.ReplaceAll(url.QueryEscape(b.Key), "~", "%7E"), argumentsHash(b)
	if key == "" || hash != "" {
		return key + "~" + hash
	}
	return key
}

func bindingObject(in string, b session.BindingDefinition) object {
	o := definitions.BindingMap(in, b)
	o["properties_key"] = propertiesKey(b)
	return o
}

// defaultBinding is the one that every queue has from the default exchange.
func defaultBinding(queue string) session.BindingDefinition {
	return session.BindingDefinition{Destination: queue, Key: queue}
}

// listedBinding refers to a binding, or to the queue of a default binding.
type listedBinding struct {
	vhost   *session.VHost
	binding session.Binding
	queue   *session.Queue
}

func (b listedBinding) definition() session.BindingDefinition {
	if b.queue != nil {
		return defaultBinding(b.queue.Name)
	}
	return b.binding.Definition()
}

// bindingSource gives the queues whose default bindings are meant, and the other bindings.
type bindingSource func(*session.VHost) ([]*session.Queue, []session.Binding)

func (of bindingSource) appendTo(all []listedBinding, v *session.VHost) []listedBinding {
	queues, bindings := of(v)
	all = slices.Grow(all, len(queues)+len(bindings))
	for _, q := range queues {
		all = append(all, listedBinding{vhost: v, queue: q})
	}
	for _, b := range bindings {
		all = append(all, listedBinding{vhost: v, binding: b})
	}
	return all
}

// listBindings reserves room for most bindings.
func (r *request) listBindings(most int, of bindingSource) error {
	if err := r.reserveItems(most); err != nil {
		return err
	}
	var all []listedBinding
	for _, v := range r.vhosts() {
		all = of.appendTo(all, v)
	}
	return listing[listedBinding]{
		items:  all,
		name:   func(b listedBinding) string { return b.definition().Key },
		render: func(b listedBinding) value { return bindingObject(b.vhost.Name, b.definition()) },
	}.serve(r)
}

// listSomeBindings is for the bindings at one end, which are mostly few. It
// counts them first.
func (r *request) listSomeBindings(of bindingSource) error {
	queues, bindings := of(r.vhost)
	return r.listBindings(len(queues)+len(bindings), of)
}

func listBindings(r *request) error {
	n := session.SizeOf(r.vhosts()...)
	return r.listBindings(n.Queues+n.Bindings, func(v *session.VHost) ([]*session.Queue, []session.Binding) { return v.Queues(), v.Bindings() })
}

func listBindingsFrom(r *request) error {
	name, n := r.exchangeName("exchange"), session.SizeOf(r.vhost)
	if name == "" {
		return r.listBindings(n.Queues, func(v *session.VHost) ([]*session.Queue, []session.Binding) { return v.Queues(), nil })
	}
	return r.listBindings(n.Bindings, func(v *session.VHost) ([]*session.Queue, []session.Binding) { return nil, v.BindingsFrom(name) })
}

func listBindingsTo(r *request) error { return r.listSomeBindings(r.ends().leadingTo) }

func listQueueBindings(r *request) error {
	if r.vhost.Queue(r.PathValue("queue")) == nil {
		return errNotFound
	}
	return listBindingsTo(r)
}

func listBindingsBetween(r *request) error { return r.listSomeBindings(r.ends().between) }

// ends is the source and destination that a path names.
type ends session.BindingDefinition

func (r *request) ends() ends {
	if r.has("queue") {
		return ends{Source: r.exchangeName("source"), Destination: r.PathValue("queue")}
	}
	return ends{Source: r.exchangeName("source"), Destination: r.exchangeName("exchange"), ToExchange: true}
}

func (e ends) leadingTo(v *session.VHost) (queues []*session.Queue, _ []session.Binding) {
	if q := v.Queue(e.Destination); q != nil && !e.ToExchange {
		queues = append(queues, q)
	}
	return queues, v.BindingsTo(e.Destination, e.ToExchange)
}

func (e ends) between(v *session.VHost) ([]*session.Queue, []session.Binding) {
	queues, bindings := e.leadingTo(v)
	if e.Source != "" {
		queues = nil
	}
	return queues, slices.DeleteFunc(bindings, func(b session.Binding) bool { return b.Definition().Source != e.Source })
}

var percentEscape = regexp.MustCompile(`%[[:xdigit:]]{2}|\+`)

// unquote undoes url.QueryEscape, and leaves what is no escape as it is.
func unquote(text string) string {
	return percentEscape.ReplaceAllStringFunc(text, func(escape string) string {
		plain, _ := url.QueryUnescape(escape) // the pattern matches only valid ones
		return plain
	})
}

// binding finds the one that the path's properties key names. That is escaped
// within the path's own escaping, but clients often escape it only once, so it is
// compared unescaped, as RabbitMQ does.
func (r *request) binding() (session.BindingDefinition, error) {
	key, hash, _ := strings.Cut(r.PathValue("key"), "~")
	key, hash = unquote(key), unquote(hash)
	for _, listed := range bindingSource(r.ends().between).appendTo(nil, r.vhost) {
		if b := listed.definition(); b.Key == key && argumentsHash(b) == hash {
			return b, nil
		}
	}
	return session.BindingDefinition{}, errNotFound
}

func getBinding(r *request) error {
	b, err := r.binding()
	if err != nil {
		return err
	}
	return r.show(bindingObject(r.vhost.Name, b))
}

func postBinding(r *request) error {
	b := session.BindingDefinition(r.ends())
	err := r.read(func(o *definitions.Object) { b.Key, b.Arguments = o.Text("routing_key"), o.Table("arguments") })
	if err == nil {
		err = r.change(func(s *session.Request) error { return s.Bind(b) })
	}
	if err == nil {
		escape := func(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }
		r.w.Header().Set("Location", escape(b.Destination)+"/"+escape(propertiesKey(b)))
	}
	return r.put(true, err)
}

func deleteBinding(r *request) error {
	b, err := r.binding()
	if err != nil {
		return err
	}
	return r.done(r.change(func(s *session.Request) error { return s.Unbind(b) }))
}
