package shovel

import (
	"context"
	"sync"
	"time"

	"github.com/settmq/settmq/internal/session"
)

type bindingKey struct{ source, key, arguments string }

// bindings is those that a link wants at its peer, or has made there. All lead to one destination.
type bindings map[bindingKey]session.BindingDefinition

func (bs bindings) add(b session.BindingDefinition) {
	bs[bindingKey{b.Source, b.Key, b.Arguments.Canonical()}] = b
}

// become binds before it unbinds, so that a message which both would match is not missed.
func (bs bindings) become(wanted bindings, bind, unbind func(session.BindingDefinition) error) error {
	for key, b := range wanted {
		if _, made := bs[key]; made {
			continue
		}
		if err := bind(b); err != nil {
			return err
		}
		bs[key] = b
	}
	for key, b := range bs {
		if _, kept := wanted[key]; kept {
			continue
		}
		if err := unbind(b); err != nil {
			return err
		}
		delete(bs, key)
	}
	return nil
}

// rebindEvery is how often a link makes its bindings again. Whoever deletes an exchange there
// and declares it anew takes them away, and tells nobody.
const rebindEvery = 30 * time.Second

// whileRebinding runs move, and beside it update after each change to the vhost, until either fails.
// A link that has stopped reading gets no answer from its peer, so update cannot be the mover's work.
func (l *link) whileRebinding(ctx context.Context, peer end, renewed bindings, update func() error, move func(context.Context) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	var rebinding sync.WaitGroup
	rebinding.Go(func() {
		for ctx.Err() == nil {
			period, cancel := context.WithTimeout(ctx, rebindEvery)
			err := follow(period, l.revised, update)
			cancel()
			if err == nil && ctx.Err() == nil {
				err = renewed.renew(peer)
			}
			if err != nil {
				stop(atSource(err))
			}
		}
	})
	err := move(ctx)
	stop(err)
	if r, ok := peer.(*remote); ok {
		r.drop()
	}
	rebinding.Wait()
	return err
}

// renew makes up to a hundred of the bindings again, chosen at random.
func (bs bindings) renew(peer topology) error {
	left := 100
	for _, b := range bs {
		if err := peer.bind(b); err != nil || left == 1 {
			return err
		}
		left--
	}
	return nil
}
