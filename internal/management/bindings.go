package management

import (
	"crypto/sha256"
	"encoding/base64"
	"net/url"
	"slices"
	"strings"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/vhost"
)

// propertiesKey tells apart the bindings between the same two ends.
func propertiesKey(b vhost.BindingDefinition) string {
	key := strings.ReplaceAll(url.QueryEscape(b.Key), "~", "%7E")
	switch {
	case len(b.Arguments) > 0:
		sum := sha256.Sum256([]byte(b.Arguments.Canonical()))
		return key + "~" + base64.RawURLEncoding.EncodeToString(sum[:9])
	case key == "":
		return "~"
	}
	return key
}

func bindingObject(in string, b vhost.BindingDefinition) object {
	o := definitions.BindingMap(in, b)
	o["properties_key"] = propertiesKey(b)
	return o
}

// defaultBinding is the one that every queue has from the default exchange.
func defaultBinding(queue string) vhost.BindingDefinition {
	return vhost.BindingDefinition{Destination: queue, Key: queue}
}

func defaultBindings(v *vhost.VHost) (all []vhost.BindingDefinition) {
	for _, q := range v.Queues() {
		all = append(all, defaultBinding(q.Name))
	}
	return all
}

func (r *request) listBindings(of func(*vhost.VHost) []vhost.BindingDefinition) error {
	type listed struct {
		vhost string
		*vhost.BindingDefinition
	}
	var all []listed
	for _, v := range r.vhosts() {
		bindings := of(v)
		for i := range bindings {
			all = append(all, listed{v.Name, &bindings[i]})
		}
	}
	return listing[listed]{
		items:  all,
		name:   func(b listed) string { return b.Key },
		render: func(b listed) object { return bindingObject(b.vhost, *b.BindingDefinition) },
	}.serve(r)
}

func listBindings(r *request) error {
	return r.listBindings(func(v *vhost.VHost) []vhost.BindingDefinition { return append(defaultBindings(v), v.Bindings()...) })
}

func listBindingsFrom(r *request) error {
	if name := r.exchangeName("exchange"); name != "" {
		return r.listBindings(func(v *vhost.VHost) []vhost.BindingDefinition { return v.BindingsFrom(name) })
	}
	return r.listBindings(defaultBindings)
}

func listBindingsTo(r *request) error { return r.listBindings(r.ends().leadingTo) }

func listQueueBindings(r *request) error {
	if r.vhost.ListedQueue(r.PathValue("queue")) == nil {
		return errNotFound
	}
	return listBindingsTo(r)
}

func listBindingsBetween(r *request) error { return r.listBindings(r.ends().between) }

// ends is the source and destination that a path names.
type ends vhost.BindingDefinition

func (r *request) ends() ends {
	if r.has("queue") {
		return ends{Source: r.exchangeName("source"), Destination: r.PathValue("queue")}
	}
	return ends{Source: r.exchangeName("source"), Destination: r.exchangeName("exchange"), ToExchange: true}
}

func (e ends) leadingTo(v *vhost.VHost) (all []vhost.BindingDefinition) {
	if !e.ToExchange && v.ListedQueue(e.Destination) != nil {
		all = append(all, defaultBinding(e.Destination))
	}
	return append(all, v.BindingsTo(e.Destination, e.ToExchange)...)
}

func (e ends) between(v *vhost.VHost) []vhost.BindingDefinition {
	return slices.DeleteFunc(e.leadingTo(v), func(b vhost.BindingDefinition) bool { return b.Source != e.Source })
}

func (r *request) binding() (vhost.BindingDefinition, error) {
	for _, b := range r.ends().between(r.vhost) {
		if propertiesKey(b) == r.PathValue("key") {
			return b, nil
		}
	}
	return vhost.BindingDefinition{}, errNotFound
}

func getBinding(r *request) error {
	b, err := r.binding()
	if err != nil {
		return err
	}
	return r.show(bindingObject(r.vhost.Name, b))
}

func postBinding(r *request) error {
	b := vhost.BindingDefinition(r.ends())
	err := r.read(func(o *definitions.Object) { b.Key, b.Arguments = o.Text("routing_key"), o.Table("arguments") })
	if err == nil {
		err = r.change(func(s *vhost.Session) error { return s.Bind(b) })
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
	return r.done(r.change(func(s *vhost.Session) error { return s.Unbind(b) }))
}
