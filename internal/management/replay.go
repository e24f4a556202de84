package management

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"github.com/settmq/settmq/internal/backlog"
	"github.com/settmq/settmq/internal/definitions"
)

// generationOf names the time in which a queue's sequence numbers stand for the same messages.
// A restart ends it too, since the numbers of transient messages may be used again.
func (s *Server) generationOf(queueID uint64) string {
	return fmt.Sprintf("%d-%x", queueID, s.started.UnixMicro())
}

func (s *Server) replay(r *request) error {
	var selection backlog.Selection
	var generation string
	if err := r.read(func(o *definitions.Object) { selection, generation = readSelection(o), o.Text("generation") }); err != nil {
		return err
	}
	if q := r.vhost.Queue(r.PathValue("queue")); q != nil && generation != "" {
		if generation != s.generationOf(q.ID) {
			return backlog.ErrOtherQueue
		}
		selection.From = q.ID
	}
	opened, err := r.session()
	if err != nil {
		return err
	}
	if err := opened.Admit(); err != nil {
		return err
	}
	result, err := opened.Replay(r.Context(), r.PathValue("queue"), selection)
	if result.Count > 0 {
		s.config.Logger.Info().Str("user", r.user.Name).Str("vhost", r.vhost.Name).Str("queue", r.PathValue("queue")).
			Int("messages", result.Count).Msg("dead letters replayed")
	}
	if err != nil {
		f := *failureOf(err)
		if result.Count > 0 {
			f.reason += fmt.Sprintf("; %d messages were replayed before that", result.Count)
		}
		return &f
	}
	skipped := make([]object, len(result.Skipped))
	for i, skip := range result.Skipped {
		skipped[i] = object{"seq": skip.Seq, "reason": skip.Reason}
	}
	return r.ok(object{"replayed": result.Count, "queues": result.ByQueue, "skipped": skipped, "skipped_count": result.SkippedCount})
}

func readSelection(o *definitions.Object) backlog.Selection {
	s := backlog.Selection{Count: int(min(o.Int("count"), math.MaxInt32)), Reason: o.Text("reason"), Queue: o.Text("queue")}
	ways := 0
	for _, given := range []bool{o.Has("seqs"), o.Has("count"), o.Bool("all", false)} {
		if given {
			ways++
		}
	}
	switch {
	case ways != 1:
		o.Fail(errors.New(`give exactly one of "seqs", "count" and "all": true`))
	case o.Has("count") && s.Count < 1:
		o.Fail(errors.New("count must be at least 1"))
	case o.Has("seqs") && (json.Unmarshal(o.Raw("seqs"), &s.Seqs) != nil || len(s.Seqs) == 0):
		o.Fail(errors.New("seqs must be an array of one or more sequence numbers"))
	}
	return s
}
