package management

import (
	"net/http"
	"time"
	"weak"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/importer"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/session"
)

// vhostView has a vhost's counts.
type vhostView struct {
	*Server
	clients map[*session.VHost]session.ClientCounts
	read    time.Time // when clients was
}

// subject is what connections count: the bytes, and then the confirms.
func (view *vhostView) subject(v *session.VHost) subject {
	// Counting clients looks at every connection, so it is not done for each vhost.
	if time.Since(view.read) > firstWindow/4 {
		view.clients, _ = view.admin.ClientCounts()
		view.read = time.Now()
	}
	clients := view.clients[v]
	return subject{weak.Make(v), append(byteCounts(clients), count{"confirm", clients.Confirmed})}
}

func (view *vhostView) object(v *session.VHost) value {
	o := definitions.VHostMap(v)
	bytes, confirms := view.samples.rated(view.subject(v)).cut(len(byteCounts(session.ClientCounts{})))
	lengths, flows := view.recorder.ofVHosts(v).rated(totalCounts(new(view.totalsOf(v))), totalDepths).cut(totalDepths)
	bytes.and(lengths).addTo(o)
	o["message_stats"], o["tracing"], o["protected_from_deletion"] = flows.and(confirms), v.Tracing(), v.Metadata().Protected
	states := object{}
	for _, m := range view.members() {
		states[m.Name] = "nodedown"
		if m.Running {
			states[m.Name] = "running"
		}
	}
	o["cluster_state"] = states
	return o
}

func (s *Server) listVHosts(r *request) error {
	all := r.vhosts()
	if isMonitor(r.user) {
		all = s.admin.VHosts()
	}
	if err := r.reserve(int64(len(all)) * 2 * itemBytes); err != nil {
		return err
	}
	view := &vhostView{Server: s}
	return listing[*session.VHost]{
		items: all, name: func(v *session.VHost) string { return v.Name }, render: view.object,
		watch: func(page []*session.VHost) { watch(s.samples, r, page, view.subject) },
	}.serve(r)
}

func (s *Server) getVHost(r *request) error {
	view := &vhostView{Server: s}
	watch(s.samples, r, r.vhosts(), view.subject)
	return r.show(view.object(r.vhost))
}

// putVHost is an import, so that a new vhost and its creator's permissions are
// one commit.
func (s *Server) putVHost(r *request) error {
	entry := importer.Entry[session.Metadata]{VHost: r.PathValue("name")}
	var tracing []importer.Entry[bool]
	err := r.read(func(o *definitions.Object) {
		entry.Value = o.VHost()
		if o.Has("tracing") {
			tracing = append(tracing, importer.Entry[bool]{VHost: entry.VHost, Value: o.Bool("tracing", false)})
		}
	})
	if err != nil {
		return err
	}
	created := s.admin.VHost(entry.VHost) == nil
	_, err = r.admin.Import(&importer.Definitions{VHosts: []importer.Entry[session.Metadata]{entry}, Tracing: tracing, Creator: r.creator()})
	return r.put(created, err)
}

func (s *Server) deleteVHost(r *request) error {
	err := r.admin.DeleteVHost(r.vhost.Name)
	if err != nil && reply.From(err).Code == reply.PreconditionFailed {
		return &failure{http.StatusPreconditionFailed, "precondition_failed", reply.From(err).Detail}
	}
	return r.deleted(err)
}

func protectVHost(r *request) error {
	return r.done(r.admin.UpdateVHost(r.vhost, func(m *session.Metadata) { m.Protected = r.Method == http.MethodPost }))
}
