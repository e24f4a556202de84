package metrics

import (
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/session"
)

var holdMetrics = [...]struct {
	name, help    string
	delayed, half bool // the exchanges that have it
	value         func(*session.Hold) float64
}{
	{"settmq_exchange_messages_delayed", "Messages that are not due yet.", true, false, func(h *session.Hold) float64 { return float64(h.Waiting) }},
	{"settmq_exchange_messages_undecided", "Half messages that wait for a decision.", false, true, func(h *session.Hold) float64 { return float64(h.Waiting) }},
	{"settmq_exchange_messages_unanswered", "Undecided half messages that have had their last check.", false, true, func(h *session.Hold) float64 { return float64(h.Unanswered) }},
	{"settmq_exchange_messages_pending", "Decisions and half messages that are stored and yet to be looked up.", true, true, func(h *session.Hold) float64 { return float64(h.Pending) }},
	{"settmq_exchange_messages_resent_total", "Half messages dropped because their id was waiting or decided.", false, true, func(h *session.Hold) float64 { return float64(h.Resent) }},
	{"settmq_exchange_decisions_unmatched_total", "Decisions that found no waiting message.", true, true, func(h *session.Hold) float64 { return float64(h.Ignored) }},
	{"settmq_exchange_checks_total", "Checks put in the check queue.", false, true, func(h *session.Hold) float64 { return float64(h.Checks) }},
	{"settmq_exchange_checks_lost_total", "Checks that found the check queue missing or full.", false, true, func(h *session.Hold) float64 { return float64(h.LostChecks) }},
}

// Holds writes the metrics of each delayed and half-message exchange.
func (x *Writer) Holds(all []session.Hold) {
	for _, m := range holdMetrics {
		begun := false
		for i := range all {
			h := &all[i]
			if (h.Half && !m.half) || (!h.Half && !m.delayed) {
				continue
			}
			if !begun {
				x.family(m.name, m.help)
				begun = true
			}
			x.series(m.name, m.value(h), "exchange", h.Exchange, "vhost", h.VHost)
		}
	}
	const decided = "settmq_exchange_messages_decided_total"
	if len(all) > 0 {
		x.family(decided, "Waiting messages that a decision has acted on.")
	}
	for i := range all {
		h := &all[i]
		for d := message.Cancel; d < message.BadDecision; d++ {
			if d.ForHalf() == h.Half {
				x.series(decided, float64(h.Decided[d]), "decision", d.String(), "exchange", h.Exchange, "vhost", h.VHost)
			}
		}
	}
}
