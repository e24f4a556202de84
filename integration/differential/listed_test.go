package differential

import (
	"fmt"
	"slices"
)

// meetsListedDifference reports whether the steps might show one of the
// differences in docs/compatibility.md that take several steps to meet. Like
// hasRace, it assumes that all that was ever declared exists throughout.
func meetsListedDifference(steps []step) bool {
	var quorum []string
	var ranks, ranked, expires, restarts, unlimited, errs bool
	for _, s := range steps {
		if s.table["x-queue-type"] == "quorum" {
			quorum = append(quorum, s.queue)
		}
		ranks = ranks || s.table["x-max-priority"] != nil
		ranked = ranked || s.priority > 0
		expires = expires || s.expiration == "0"
		restarts = restarts || s.method == restart
		unlimited = unlimited || s.liftsDeliveryLimit()
		errs = errs || s.has(unknownTag)
		if repeatsBCC(s) {
			return true
		}
	}
	switch {
	case ranks && ranked && expires:
		// RabbitMQ overlooks an expired message that overtakes the head.
		return true
	case len(quorum) > 0 && restarts:
		// A restart forgets the turn of the priorities and the order of returns.
		return true
	case unlimited && errs:
		// The error closes the channel; see closeChannel in player.call.
		return true
	case unlimited && ranked:
		// RabbitMQ takes the priority from a message that it sends to the back.
		return true
	}
	return passesBetween(quorum, steps)
}

func (s step) liftsDeliveryLimit() bool { return fmt.Sprint(s.table["x-delivery-limit"]) == "-1" }

// repeatsBCC reports whether a BCC key is also the routing key or a CC key.
// RabbitMQ then reorders routing-keys in x-death.
func repeatsBCC(s step) bool {
	cc, _ := s.table["CC"].([]any)
	bcc, _ := s.table["BCC"].([]any)
	return slices.ContainsFunc(bcc, func(key any) bool { return key == s.key || slices.Contains(cc, key) })
}

// passesBetween reports whether a dead letter of one of the queues may reach
// any of them. Between quorum queues RabbitMQ carries the delivery count along.
func passesBetween(queues []string, steps []step) bool {
	g, _ := flowsOf(steps)
	onward := func(queue string) []string { return g.queues(g.deadLetters[queue]) }
	return slices.ContainsFunc(queues, func(from string) bool {
		return slices.ContainsFunc(closure(onward(from), onward), func(to string) bool { return slices.Contains(queues, to) })
	})
}
