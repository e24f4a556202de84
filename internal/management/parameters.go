package management

import (
	"slices"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/session"
)

// parameters returns those that the path names.
func (r *request) parameters() objects {
	return definitions.MapsOfEach(r.vhosts(), func(v *session.VHost) []object {
		return slices.DeleteFunc(append(definitions.ParameterMaps(v), r.componentParameters(v)...), func(o object) bool {
			return (r.has("component") && o["component"] != r.PathValue("component")) || (r.has("name") && o["name"] != r.PathValue("name"))
		})
	})
}

func listParameters(r *request) error { return r.listEach(r.parameters()) }

func getParameter(r *request) error {
	for o := range r.parameters() {
		return r.show(o)
	}
	return errNotFound
}

func putParameter(r *request) error {
	switch component := r.PathValue("component"); component {
	case definitions.OperatorPolicyComponent:
		var p session.Policy
		err := r.read(func(o *definitions.Object) {
			o.Nested("value", func(o *definitions.Object) { p = o.Policy(r.PathValue("name"), true) })
		})
		if err != nil {
			return err
		}
		return r.put(r.admin.PutPolicy(r.vhost, p))
	case definitions.LimitsComponent:
		var limits map[string]int64
		if err := r.read(func(o *definitions.Object) { limits = o.Limits("value", session.CheckVHostLimit) }); err != nil {
			return err
		}
		created := len(r.vhost.Metadata().Limits) == 0
		return r.put(created, r.admin.UpdateVHost(r.vhost, func(m *session.Metadata) { m.Limits = limits }))
	default:
		return badRequest("component %s not found: parameters of it are not supported", component)
	}
}

func deleteParameter(r *request) error {
	switch {
	case len(slices.Collect(r.parameters())) == 0:
		return errNotFound
	case r.PathValue("component") == definitions.OperatorPolicyComponent:
		return policies{operator: true}.delete(r)
	}
	return r.done(r.admin.UpdateVHost(r.vhost, func(m *session.Metadata) { m.Limits = nil }))
}

func (s *Server) listGlobalParameters(r *request) error {
	return r.list(definitions.GlobalParameterMaps(s.admin))
}

func (s *Server) getGlobalParameter(r *request) error {
	name := r.PathValue("name")
	if value := s.admin.Parameters()[name]; value != nil {
		return r.show(object{"name": name, "value": value})
	}
	return errNotFound
}

// checkGlobalParameter keeps a policymaker from the name that only an
// administrator may set through its own route.
func checkGlobalParameter(r *request) error {
	if r.PathValue("name") == session.ClusterNameParameter {
		return administrator.check(r.user)
	}
	return nil
}

func (r *request) readParameter(name, member string) (p session.Parameter, err error) {
	err = r.read(func(o *definitions.Object) {
		o.Require(member)
		p = session.Parameter{Name: name, Value: o.Raw(member)}
	})
	return p, err
}

func (s *Server) putGlobalParameter(r *request) error {
	if err := checkGlobalParameter(r); err != nil {
		return err
	}
	p, err := r.readParameter(r.PathValue("name"), "value")
	if err != nil {
		return err
	}
	return r.put(r.admin.PutParameter(p))
}

func (s *Server) deleteGlobalParameter(r *request) error {
	if err := checkGlobalParameter(r); err != nil {
		return err
	}
	return r.deleted(r.admin.DeleteParameter(r.PathValue("name")))
}

func (s *Server) getClusterName(r *request) error {
	return r.ok(object{"name": s.admin.ClusterName()})
}

func (s *Server) putClusterName(r *request) error {
	p, err := r.readParameter(session.ClusterNameParameter, "name")
	if err == nil {
		_, err = r.admin.PutParameter(p)
	}
	return r.done(err)
}
