package management

import (
	"slices"
	"time"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/shovel"
	"github.com/settmq/settmq/internal/shovel/spec"
)

// addLinkRoutes comes before the routes of all other parameters, which only an administrator may set.
func (s *Server) addLinkRoutes(add func(pattern string, a access, handle func(*request) error)) {
	for _, component := range []string{spec.ShovelComponent, spec.UpstreamComponent, spec.SetComponent, spec.MoveComponent} {
		who := policymaker
		if component == spec.MoveComponent {
			who = administrator
		}
		add("PUT parameters/"+component+"/{vhost}/{name}", who, s.putComponent(component))
		add("DELETE parameters/"+component+"/{vhost}/{name}", who, s.deleteComponent(component))
	}
	for _, scope := range []string{"", "/{vhost}"} {
		federation := s.listLinks(federationObject, shovel.FederatedExchange, shovel.FederatedQueue)
		add("GET shovels"+scope, monitor, s.listLinks(shovelObject, shovel.Shovel))
		add("GET federation-links"+scope, monitor, federation)
		add("GET federation-links"+scope+"/state/down", monitor, federation)
		add("GET move-links"+scope, monitor, s.listLinks(moveObject, shovel.MovedQueue))
	}
	add("GET shovels/vhost/{vhost}/{name}", monitor, getShovel)
	add("DELETE shovels/vhost/{vhost}/{name}", policymaker, s.deleteComponent(spec.ShovelComponent))
	add("DELETE shovels/vhost/{vhost}/{name}/restart", policymaker, s.restartLink)
	add("DELETE federation-links/vhost/{vhost}/{id}/{node}/restart", policymaker, s.restartLink)
}

// componentParameters returns those of a vhost that the user may see. That of a live move
// holds a login with every right.
func (r *request) componentParameters(v *session.VHost) (all []object) {
	for _, p := range v.ComponentParameters() {
		if p.Component != spec.MoveComponent || isAdministrator(r.user) {
			all = append(all, definitions.ComponentMap(v.Name, p))
		}
	}
	return all
}

func (s *Server) putComponent(component string) func(*request) error {
	return func(r *request) (err error) {
		p := session.ComponentParameter{Component: component, Name: r.PathValue("name")}
		if err := r.read(func(o *definitions.Object) { p.Value = o.ComponentValue(component) }); err != nil {
			return err
		}
		if p.Owner, err = shovel.OwnerOf(s.config.Broker, r.user, r.vhost.Name, component, p.Value); err != nil {
			return badRequest("%s '%s': %v", component, spec.Redact(p.Name), err)
		}
		created, err := r.admin.PutComponentParameter(r.vhost, p)
		s.config.Links.Refresh()
		return r.put(created, err)
	}
}

func (s *Server) deleteComponent(component string) func(*request) error {
	return func(r *request) error {
		err := r.admin.DeleteComponentParameter(r.vhost, component, r.PathValue("name"), nil)
		s.config.Links.Await(r.Context(), r.vhost.Name)
		return r.deleted(err)
	}
}

// listLinks lists those of some kinds in the vhosts that the request covers.
func (s *Server) listLinks(render func(*shovel.Status) object, kinds ...shovel.Kind) func(*request) error {
	return func(r *request) error {
		down := slices.Contains(r.route.segments, "down")
		links := slices.DeleteFunc(s.config.Links.Statuses(), func(l shovel.Status) bool {
			return !slices.Contains(kinds, l.Kind) || !r.sees(l.VHost) || (r.vhost != nil && l.VHost != r.vhost.Name) || (down && l.State != shovel.Terminated)
		})
		return r.listEach(definitions.Maps(links, func(l shovel.Status) object {
			o := render(&l)
			o["node"], o["vhost"], o["timestamp"] = s.config.NodeName, l.VHost, l.Since.UTC().Format(time.DateTime)
			o["forwarded"], o["pending"] = l.Forwarded, l.Pending
			return o
		}))
	}
}

func shovelObject(l *shovel.Status) object {
	o := object{"name": l.Name, "type": "dynamic", "state": l.State, "src_uri": l.From, "dest_uri": l.To, "remaining": "unlimited", "remaining_unacked": "unlimited"}
	if l.Remaining >= 0 {
		o["remaining"], o["remaining_unacked"] = l.Remaining, max(l.Remaining-l.Pending, 0)
	}
	for side, e := range map[string]shovel.Endpoint{"src": l.Source, "dest": l.Destination} {
		o[side+"_protocol"] = e.Protocol
		for member, name := range map[string]*string{"_queue": e.Queue, "_exchange": e.Exchange, "_exchange_key": e.Key} {
			if name != nil {
				o[side+member] = *name
			}
		}
	}
	if l.State != shovel.Starting && l.State != shovel.Terminated {
		o["blocked_status"] = l.State
	}
	if l.Reason != "" {
		o["reason"] = l.Reason
	}
	return o
}

func federationObject(l *shovel.Status) object {
	kind := string(l.Kind)
	o := object{"type": kind, kind: l.Name, "upstream_" + kind: l.NameThere, "upstream": l.Upstream, "id": l.ID(), "uri": l.From, "status": l.FederationStatus()}
	if l.Kind == shovel.FederatedQueue {
		o["consumer_tag"] = l.ConsumerTag
	}
	switch l.State {
	case shovel.Terminated:
		o["error"] = l.Reason
	case shovel.Blocked:
		o["blocked"] = l.Reason
	}
	return o
}

func moveObject(l *shovel.Status) object {
	return object{"queue": l.Name, "queue_there": l.NameThere, "uri": l.From, "state": l.State, "reason": l.Reason, "returned": l.Returned}
}

// getShovel hides the passwords, since a user who may only monitor can call it.
func getShovel(r *request) error {
	p := r.vhost.ComponentParameter(spec.ShovelComponent, r.PathValue("name"))
	if p == nil {
		return errNotFound
	}
	hidden := *p
	hidden.Value = spec.WithoutLogins(p.Value)
	return r.show(definitions.ComponentMap(r.vhost.Name, &hidden))
}

func (s *Server) restartLink(r *request) error {
	id := r.PathValue("id")
	if r.has("name") {
		id = shovel.Key{Kind: shovel.Shovel, VHost: r.vhost.Name, Name: r.PathValue("name")}.ID()
	}
	if !s.config.Links.Restart(r.vhost, id) {
		return errNotFound
	}
	return r.done(nil)
}
