package management

import (
	"maps"
	"sync"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
)

type queueKey uint64

func queueSubject(q *queue.Queue, stats *queue.Stats) subject {
	return subject{queueKey(q.ID), append(depthCounts(stats), flowCounts(&stats.Counters, stats.Published)...)}
}

func (s *Server) watchQueues(r *request, queues []*queue.Queue) {
	watch(&s.samples, r, queues, func(q *queue.Queue) subject { return queueSubject(q, new(q.Stats())) })
}

func orNull(name string) any {
	if name == "" {
		return nil
	}
	return name
}

func (s *Server) queueObject(q *queue.Queue, policies vhost.Policies) object {
	stats := q.Stats()
	applied := sync.OnceValue(func() vhost.Applied { return policies.ForQueue(q.Name, q.Type) })
	rates := sync.OnceValues(func() (depths, flows object) {
		flows = s.samples.rated(queueSubject(q, &stats))
		return splitDepths(flows), flows
	})
	o := make(object, 40)
	maps.Copy(o, definitions.QueueMap(q))
	o["type"], o["exclusive"], o["state"], o["node"] = q.Type, q.Owner != 0, "running", s.config.NodeName
	o["consumers"] = stats.Consumers
	o["message_bytes"], o["message_bytes_ready"], o["message_bytes_unacknowledged"] = stats.ReadyBytes+stats.UnackedBytes, stats.ReadyBytes, stats.UnackedBytes
	for _, c := range depthCounts(&stats) {
		details := c.name + "_details"
		o[c.name], o[details] = c.value, lazy(func() any { depths, _ := rates(); return depths[details] })
	}
	o["message_stats"] = lazy(func() any { _, flows := rates(); return flows })
	o["policy"] = lazy(func() any { return orNull(applied().Policy) })
	o["operator_policy"] = lazy(func() any { return orNull(applied().OperatorPolicy) })
	o["effective_policy_definition"] = lazy(func() any { return definitions.TableMap(applied().Definition) })
	o["oldest_message_age_ms"] = lazy(func() any { return s.samples.oldestAge(q, &stats, s.registry.Env.Clock.Now()).Milliseconds() })
	if limit := q.Details().DeliveryLimit; limit >= 0 {
		o["delivery_limit"] = limit
	} else if q.Type == queue.Quorum {
		o["delivery_limit"] = "unlimited"
	}
	o["messages_retrying"], o["messages_waiting_for_key"] = stats.Scheduled, stats.WaitingForKey
	if q.Type == queue.Stream {
		o["first_offset"], o["next_offset"] = stats.FirstOffset, stats.NextOffset
	}
	if q.Type == queue.Quorum {
		nodes := []string{s.config.NodeName}
		o["messages_dlx"], o["leader"], o["members"], o["online"] = stats.Parked, s.config.NodeName, nodes, nodes
	}
	return o
}

func (s *Server) listQueues(r *request) error {
	var queues []*queue.Queue
	policies := map[string]vhost.Policies{}
	for _, v := range r.vhosts() {
		queues, policies[v.Name] = append(queues, v.Queues()...), v.Policies()
	}
	return listing[*queue.Queue]{
		items:  queues,
		name:   func(q *queue.Queue) string { return q.Name },
		render: func(q *queue.Queue) object { return s.queueObject(q, policies[q.VHost]) },
		counts: func(q *queue.Queue) []count {
			stats := q.Stats()
			return append(depthCounts(&stats), count{"consumers", int64(stats.Consumers)})
		},
		prepare: func(queues []*queue.Queue) { s.watchQueues(r, queues) },
	}.serve(r)
}

func (s *Server) getQueue(r *request) error {
	q := r.vhost.ListedQueue(r.PathValue("queue"))
	if q == nil {
		return errNotFound
	}
	s.watchQueues(r, []*queue.Queue{q})
	o := s.queueObject(q, r.vhost.Policies())
	o["consumer_details"] = lazy(func() any {
		return s.consumerObjects(r, func(c *queue.Consumer) bool { return c.Source() == q })
	})
	if q.Owner != 0 {
		for _, c := range s.registry.Connections() {
			if c.ID == q.Owner {
				o["owner_pid_details"] = describe(c).brief()
			}
		}
	}
	return r.show(o)
}

func putQueue(r *request) error {
	var def queue.Definition
	if err := r.read(func(o *definitions.Object) { def = o.Queue(r.PathValue("queue"), false) }); err != nil {
		return err
	}
	if def.Name == "" {
		return badRequest("the queue's name is empty")
	}
	var status vhost.QueueStatus
	err := r.change(func(s *vhost.Session) (err error) {
		status, err = s.DeclareQueue(vhost.QueueDeclaration{Name: def.Name, Durable: def.Durable, AutoDelete: def.AutoDelete, Arguments: def.Arguments})
		return err
	})
	return r.put(status.Created, err)
}

func deleteQueue(r *request) error {
	name := r.PathValue("queue")
	if r.vhost.ListedQueue(name) == nil {
		return errNotFound
	}
	return r.done(r.change(func(s *vhost.Session) error {
		_, err := s.DeleteQueue(name, queue.Condition{IfEmpty: r.flag("if-empty"), IfUnused: r.flag("if-unused")})
		return err
	}))
}

func purgeQueue(r *request) error {
	return r.deleted(r.change(func(s *vhost.Session) error {
		_, err := s.Purge(r.PathValue("queue"))
		return err
	}))
}
