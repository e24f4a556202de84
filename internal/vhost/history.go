package vhost

import (
	"context"
	"slices"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/history"
	"github.com/settmq/settmq/internal/reply"
)

// History returns a page of stories from the named queue, or with "" from all that the
// user may read.
func (a *Access) History(ctx context.Context, name string, query history.Query) ([]*history.Story, *history.Cursor, error) {
	store := a.registry.Env.History
	if name != "" {
		recorder, err := a.recorder(name)
		if err != nil || recorder == nil {
			return nil, nil, err
		}
		return store.Find(ctx, []*history.Recorder{recorder}, query)
	}
	readable := slices.DeleteFunc(store.Recorders(a.vhost.Name), func(r *history.Recorder) bool {
		return a.User().Check(auth.Read, a.queueResource(r.Owner().Name)) != nil
	})
	return store.Find(ctx, readable, query)
}

// recorder returns nil for a queue that keeps no history.
func (a *Access) recorder(name string) (*history.Recorder, error) {
	if err := a.User().Check(auth.Read, a.queueResource(name)); err != nil {
		return nil, err
	}
	if a.vhost.ListedQueue(name) == nil {
		return nil, reply.NotFound.Errorf("no %s", a.queueResource(name))
	}
	return a.registry.Env.History.Recorder(a.vhost.Name, name), nil
}

// Resend puts a message into its queue again, from the body that the queue's history has kept.
// That is a publish to the default exchange, and needs the same right. Sync comes before the answer.
func (a *Access) Resend(ctx context.Context, name string, seq uint64) error {
	q, err := a.readableQueue(name)
	if err == nil {
		err = a.User().Check(auth.Write, a.exchangeResource(""))
	}
	if err != nil {
		return err
	}
	recorder := a.registry.Env.History.Recorder(a.vhost.Name, name)
	if recorder == nil {
		return reply.PreconditionFailed.Errorf("%s keeps no history; x-history-age turns that on", q.Resource())
	}
	story, err := recorder.Story(ctx, seq)
	switch {
	case err != nil:
		return err
	case story == nil:
		return reply.NotFound.Errorf("no message %d in the history of %s", seq, q.Resource())
	case story.Message.IsZero():
		return reply.PreconditionFailed.Errorf("the history of %s has not kept the body of message %d; x-history-bodies turns that on", q.Resource(), seq)
	}
	a.needsSync = true
	return q.ResendKept(&a.op, story)
}
