package management

import (
	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/session"
)

// policies serves the routes of one kind of policy.
type policies struct{ operator bool }

func (kind policies) list(r *request) error {
	return r.listEach(definitions.MapsOfEach(r.vhosts(), func(v *session.VHost) []object { return definitions.PolicyMaps(v, kind.operator) }))
}

func (kind policies) get(r *request) error {
	p := r.vhost.Policies().Find(r.PathValue("name"), kind.operator)
	if p == nil {
		return errNotFound
	}
	return r.show(definitions.PolicyMap(r.vhost.Name, p))
}

func (kind policies) put(r *request) error {
	var p session.Policy
	if err := r.read(func(o *definitions.Object) { p = o.Policy(r.PathValue("name"), kind.operator) }); err != nil {
		return err
	}
	return r.put(r.admin.PutPolicy(r.vhost, p))
}

func (kind policies) delete(r *request) error {
	return r.deleted(r.admin.DeletePolicy(r.vhost, r.PathValue("name"), kind.operator))
}
