package management

import (
	"errors"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/session"
)

func listHeldKeys(r *request) error {
	opened, err := r.session()
	if err != nil {
		return err
	}
	keys, err := opened.HeldKeys(r.PathValue("queue"))
	if err != nil {
		return r.deleted(err)
	}
	if err := r.reserveItems(len(keys)); err != nil {
		return err
	}
	return listing[session.HeldKey]{
		items: keys,
		name:  func(k session.HeldKey) string { return k.Key },
		render: func(k session.HeldKey) value {
			return object{
				"id": k.ID, "key": definitions.Text(k.Key), "since": k.Since.Std().UnixMilli(),
				"message_id": definitions.Text(k.MessageID), "reason": k.Reason,
			}
		},
	}.serve(r)
}

func (s *Server) releaseHeldKeys(r *request) error {
	var choice session.HoldChoice
	if err := r.read(func(o *definitions.Object) { choice = readHoldChoice(o) }); err != nil {
		return err
	}
	var n int
	err := r.change(func(opened *session.Request) (err error) {
		n, err = opened.LetGo(r.PathValue("queue"), choice)
		return err
	})
	if err != nil {
		return err
	}
	s.config.Logger.Info().Str("user", r.user.Name).Str("vhost", r.vhost.Name).Str("queue", r.PathValue("queue")).
		Int("keys", n).Msg("held keys were let go")
	return r.ok(object{"released": n})
}

func readHoldChoice(o *definitions.Object) session.HoldChoice {
	choice := session.HoldChoice{Key: o.Text("key"), ID: uint64(max(o.Int("id"), 0)), All: o.Bool("all", false)}
	switch choice {
	case session.HoldChoice{}:
	case session.HoldChoice{Key: choice.Key}, session.HoldChoice{ID: choice.ID}, session.HoldChoice{All: true}:
		return choice
	}
	o.Fail(errors.New(`give exactly one of "key", "id" and "all": true`))
	return choice
}
