package management

import (
	"net/http"

	"github.com/settmq/settmq/internal/argument"
	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/session"
)

// RabbitMQ places each queue on some of its nodes. Here every queue is on every
// member, and all have the cluster's leader. So a request for more replicas or for
// balance is met already, and one for fewer is refused.

func (r *request) pathQueue() (*session.Queue, error) {
	q := r.vhost.Queue(r.PathValue("queue"))
	switch {
	case q != nil:
		return q, nil
	case r.Method == http.MethodPost:
		return nil, missing("queue_not_found")
	}
	return nil, errNotFound
}

// getQuorumStatus gives the numbers of commits, which are the same for all queues.
func (s *Server) getQuorumStatus(r *request) error {
	q, err := r.pathQueue()
	if err != nil {
		return err
	}
	if q.Type != argument.Quorum {
		return r.health(string(q.Type)+"_queue_not_supported", nil)
	}
	var all []object
	last := s.admin.LastCommit()
	for _, m := range s.members() {
		state, membership, has := m.Role, "voter", last-min(m.Lag, last)
		if m.Role == "learner" {
			state, membership = "follower", "promotable"
		}
		if !m.Running {
			state = "noproc"
		}
		o := object{
			"Node Name": m.Name, "Raft State": state, "Membership": membership,
			"Last Log Index": has, "Last Written": has, "Last Applied": has, "Commit Index": last, "Machine Version": 0,
		}
		if s.config.Members == nil { // a single node has had neither
			o["Snapshot Index"], o["Term"] = 0, 0
		}
		all = append(all, o)
	}
	return r.list(all)
}

// readReplica checks that a request names a queue and a member.
func (s *Server) readReplica(r *request) error {
	var node string
	_, err := r.pathQueue()
	if err == nil {
		err = r.read(func(o *definitions.Object) {
			o.Require("node")
			node = o.Text("node")
		})
	}
	if err != nil {
		return err
	}
	if _, err := s.member(node); err != nil {
		return badRequest("%.255q is not a member of the cluster", node)
	}
	return nil
}

func (s *Server) addReplica(r *request) error { return r.done(s.readReplica(r)) }

var errEveryMember = unavailable("every queue is on every member; remove the member from the cluster instead")

func (s *Server) deleteReplica(r *request) error {
	switch err := s.readReplica(r); {
	case err != nil:
		return err
	case len(s.members()) == 1:
		return unavailable("last_node")
	}
	return errEveryMember
}

// shrinkReplicas is accepted by a single node, where RabbitMQ keeps them all too.
func (s *Server) shrinkReplicas(r *request) error {
	if len(s.members()) > 1 {
		return errEveryMember
	}
	r.w.WriteHeader(http.StatusAccepted)
	return nil
}

// metAlready answers a request for what always holds.
func metAlready(r *request) error { return r.done(nil) }

// actOnQueue refuses every action, as RabbitMQ has since it dropped mirrored queues.
func actOnQueue(r *request) error {
	if _, err := r.pathQueue(); err != nil {
		return err
	}
	var action string
	if err := r.read(func(o *definitions.Object) { action = o.Text("action") }); err != nil {
		return err
	}
	return badRequest("unknown action %.40q", action)
}
