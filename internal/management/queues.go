package management

import (
	"maps"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/session"
)

func queuesOf(vhosts []*session.VHost) (all []*session.Queue) {
	for _, v := range vhosts {
		all = append(all, v.Queues()...)
	}
	return all
}

// listQueues returns the handler of the short list, or of the detailed one. As in
// RabbitMQ, asking for columns reaches those of both.
func (s *Server) listQueues(detailed bool) func(*request) error {
	return func(r *request) error {
		troubled, err := s.troubleFilter(r)
		if err != nil {
			return err
		}
		vhosts := r.vhosts()
		if err := r.reserveItems(session.SizeOf(vhosts...).Queues); err != nil {
			return err
		}
		scope := s.newQueueScope(vhosts)
		scope.brief = !detailed
		return listing[*session.Queue]{
			items:  queuesOf(vhosts),
			name:   func(q *session.Queue) string { return q.Name },
			render: func(q *session.Queue) value { return &queueView{Queue: q, scope: scope} },
			keep:   troubled,
		}.serve(r)
	}
}

func (s *Server) getQueue(r *request) error {
	q := r.vhost.Queue(r.PathValue("queue"))
	if q == nil {
		return errNotFound
	}
	if err := r.reserve(int64(q.Stats().Consumers) * channelBytes); err != nil {
		return err
	}
	o := maps.Collect((&queueView{Queue: q, scope: s.newQueueScope(r.vhosts())}).members)
	o["consumer_details"] = lazy(func() value { return definitions.Maps(r.consumersOfQueue(q), s.consumerObject) })
	o["deliveries"], o["incoming"] = []object{}, []object{}
	if q.Owner != 0 {
		for _, c := range s.admin.Connections() {
			if c.ID == q.Owner {
				o["owner_pid_details"] = describe(c).brief()
			}
		}
	}
	return r.show(o)
}

func putQueue(r *request) error {
	var def session.QueueDeclaration
	if err := r.read(func(o *definitions.Object) {
		q := o.Queue(r.PathValue("queue"), false)
		def = session.QueueDeclaration{Name: q.Name, Durable: q.Durable, AutoDelete: q.AutoDelete, Arguments: q.Arguments}
	}); err != nil {
		return err
	}
	if def.Name == "" {
		return badRequest("the queue's name is empty")
	}
	var status session.QueueStatus
	err := r.change(func(s *session.Request) (err error) {
		status, err = s.DeclareQueue(def)
		return err
	})
	return r.put(status.Created, err)
}

func deleteQueue(r *request) error {
	name := r.PathValue("queue")
	if r.vhost.Queue(name) == nil {
		return errNotFound
	}
	return r.done(r.change(func(s *session.Request) error {
		_, err := s.DeleteQueue(name, session.Condition{IfEmpty: r.flag("if-empty"), IfUnused: r.flag("if-unused")})
		return err
	}))
}

func purgeQueue(r *request) error {
	return r.deleted(r.change(func(s *session.Request) error {
		_, err := s.Purge(r.PathValue("queue"))
		return err
	}))
}
