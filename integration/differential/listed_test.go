package differential

import (
	"fmt"
	"slices"
)

// meetsListedDifference reports whether the steps might show one of the
// differences in docs/compatibility.md that take several steps to meet. Like
// hasRace, it assumes that all that was ever declared exists throughout.
func meetsListedDifference(steps []step) bool {
	var quorum, refusing, shared, limited, autoAcked, requeuing []string
	var ranks, ranked, expires, restarts, unlimited, dies, repeatsKey, consumes, vanishes, rejectsMany bool
	for _, s := range flatten(steps) {
		if s.table["x-queue-type"] == "quorum" {
			quorum = append(quorum, s.queue)
		}
		ranks = ranks || s.table["x-max-priority"] != nil
		ranked = ranked || s.priority > 0
		expires = expires || s.expiration == "0" || fmt.Sprint(s.table["x-message-ttl"]) == "0"
		restarts = restarts || s.method == restart
		unlimited = unlimited || s.liftsDeliveryLimit()
		dies = dies || s.table["x-dead-letter-exchange"] != nil
		consumes = consumes || s.method == consume
		vanishes = vanishes || (s.method == declareQueue && s.has(autoDelete))
		rejectsMany = rejectsMany || (s.method == nack && s.has(multiple) && !s.has(requeue))
		repeatsKey = repeatsKey || s.repeatsKeyInBCC()
		if s.table["x-overflow"] == "reject-publish" {
			refusing = append(refusing, s.queue)
		}
		if s.prefetch > 0 {
			limited = append(limited, s.queue)
		}
		if s.method == consume && s.has(autoAck) {
			autoAcked = append(autoAcked, s.queue)
		}
		if s.has(global) {
			shared = append(shared, s.queue)
		}
		if s.has(requeue) {
			requeuing = append(requeuing, s.queue)
		}
	}
	isQuorum := func(queue string) bool { return slices.Contains(quorum, queue) }
	switch {
	case ranks && ranked && expires:
		// RabbitMQ overlooks an expired message that overtakes the head.
		return true
	case expires && slices.ContainsFunc(autoAcked, func(queue string) bool { return isQuorum(queue) && slices.Contains(limited, queue) }):
		// RabbitMQ's quorum queues hold such a consumer to the prefetch, for a moment.
		return true
	case ranks && ranked && dies && rejectsMany:
		// RabbitMQ dead-letters them one priority at a time.
		return true
	case len(quorum) > 0 && restarts:
		// A restart forgets the turn of the priorities and the order of returns.
		return true
	case slices.ContainsFunc(refusing, isQuorum):
		// RabbitMQ's quorum queues overshoot their limit.
		return true
	case slices.ContainsFunc(shared, isQuorum):
		// On both, a consumer would then close the connection, and so end the game.
		return true
	case consumes && slices.ContainsFunc(requeuing, func(queue string) bool { return slices.Contains(shared, queue) }):
		// RabbitMQ's queue may hear of the room in the global prefetch before it hears of the requeue.
		return true
	case dies && repeatsKey:
		// RabbitMQ reorders the keys in x-death.
		return true
	case dies && consumes && vanishes:
		// RabbitMQ deletes an auto-delete queue before what its last consumer held can die.
		return true
	case unlimited && ranked:
		// RabbitMQ takes the priority from a message that it sends to the back.
		return true
	}
	return passesBetween(quorum, steps)
}

func (s step) liftsDeliveryLimit() bool { return fmt.Sprint(s.table["x-delivery-limit"]) == "-1" }

func (s step) repeatsKeyInBCC() bool {
	cc, _ := s.table["CC"].([]any)
	bcc, _ := s.table["BCC"].([]any)
	return slices.ContainsFunc(bcc, func(key any) bool { return key == s.key || slices.Contains(cc, key) })
}

// passesBetween reports whether a dead letter of one of the queues may reach
// any of them. Between quorum queues RabbitMQ carries the delivery count along.
func passesBetween(queues []string, steps []step) bool {
	g, _ := flowsOf(steps)
	return slices.ContainsFunc(queues, func(from string) bool {
		return slices.ContainsFunc(g.onward(from), func(to string) bool { return slices.Contains(queues, to) })
	})
}
