package management

import (
	"errors"
	"maps"
	"net/http"
	"weak"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/vhost"
)

func totalsSubject(key any, t *vhost.Totals) subject {
	counts := append(depthCounts(&t.Stats), flowCounts(&t.Counters, t.Traffic.Published)...)
	return subject{key, append(counts, count{"return_unroutable", int64(t.Traffic.Returned)}, count{"drop_unroutable", int64(t.Traffic.Dropped)})}
}

func vhostSubject(v *vhost.VHost) subject { return totalsSubject(weak.Make(v), new(v.Totals())) }

func (s *Server) vhostObject(v *vhost.VHost) object {
	o, flows := definitions.VHostMap(v), s.samples.rated(vhostSubject(v))
	maps.Copy(o, splitDepths(flows))
	o["message_stats"], o["tracing"], o["protected_from_deletion"] = flows, false, v.Metadata().Protected
	o["cluster_state"] = object{s.config.NodeName: "running"}
	return o
}

func (s *Server) listVHosts(r *request) error {
	all := r.vhosts()
	if isMonitor(r.user) {
		all = s.registry.VHosts()
	}
	return listing[*vhost.VHost]{
		items: all, name: func(v *vhost.VHost) string { return v.Name }, render: s.vhostObject,
		prepare: func(page []*vhost.VHost) { watch(&s.samples, r, page, vhostSubject) },
	}.serve(r)
}

func (s *Server) getVHost(r *request) error {
	watch(&s.samples, r, r.vhosts(), vhostSubject)
	return r.show(s.vhostObject(r.vhost))
}

// putVHost is an import, so that a new vhost and its creator's permissions are
// one commit.
func (s *Server) putVHost(r *request) error {
	entry := vhost.Entry[vhost.Metadata]{VHost: r.PathValue("name")}
	err := r.read(func(o *definitions.Object) {
		if entry.Value = o.VHost(); o.Bool("tracing", false) {
			o.Fail(errors.New("tracing is not supported"))
		}
	})
	if err != nil {
		return err
	}
	created := s.registry.VHost(entry.VHost) == nil
	_, err = s.registry.Import(&vhost.Definitions{VHosts: []vhost.Entry[vhost.Metadata]{entry}, Creator: r.user.Name})
	return r.put(created, err)
}

func (s *Server) deleteVHost(r *request) error {
	err := s.registry.DeleteVHost(r.vhost.Name)
	if err != nil && reply.From(err).Code == reply.PreconditionFailed {
		return &failure{http.StatusPreconditionFailed, "precondition_failed", reply.From(err).Detail}
	}
	return r.deleted(err)
}

func protectVHost(r *request) error {
	return r.done(r.vhost.Update(func(m *vhost.Metadata) { m.Protected = r.Method == http.MethodPost }))
}
