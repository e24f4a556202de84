package queue

import (
	"time"

	"github.com/settmq/settmq/internal/argument"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/history"
	"github.com/settmq/settmq/internal/stream"
)

type overflow uint8

const (
	dropHead overflow = iota
	rejectPublish
	rejectPublishDLX
)

const (
	// none stands for a limit that is not set.
	none = -1
	// quorumDeliveryLimit is the delivery limit of a quorum queue that sets none.
	quorumDeliveryLimit = 20
	// quorumHighPriority is the least priority of a quorum queue's upper class.
	quorumHighPriority = 5
)

// rules is what a queue's type, arguments and policies add up to. A quorum
// queue is a queue with other rules, not other code.
type rules struct {
	ttl, expires, consumerTimeout time.Duration // negative if not set
	maxLength, maxBytes           int64
	deliveryLimit                 int64
	overflow                      overflow
	deadLetter                    *deadLetterRule
	retry                         *retryRule
	dedup                         *dedupRule
	history                       *history.Rule
	maxAge                        time.Duration // of a stream's messages

	maxPriority   uint8
	twoClasses    bool // high and normal priority, served two to one
	singleActive  bool
	holdsKeys     bool // for their dead letters
	storeAll      bool // transient messages are stored too
	awaitCommit   bool // a message is delivered only once it is committed
	countReturns  bool // and tell consumers in x-delivery-count
	returnInOrder bool // returned messages go first, in the order they came back
	returnToBack  bool
	dropReturns   bool // a message that comes back is not delivered again
	preempts      bool // a consumer of higher priority displaces the single active one
	// retains is for a stream's readers: a message's own TTL does not count, and
	// the last message stays however large it is.
	retains bool
}

type deadLetterRule struct {
	exchange    string
	key         string
	hasKey      bool
	atLeastOnce bool
}

func (q *Queue) setRules(policy field.Table) {
	q.policy = policy
	s := argument.Settings{Type: q.Type, Arguments: q.Arguments, Policy: policy}
	header, _ := s.Text("message-group-header")
	if q.stream != nil {
		q.rules, q.stream.inherited = streamRules(s), inheritedSettings(s)
		q.weight.Store(q.rules.weight())
		return
	}
	if q.Type == Cache {
		q.rules = cacheRules(s)
		q.weight.Store(q.rules.weight())
		return
	}
	r := q.queueRules(s)
	if r.maxPriority > 0 {
		header = "" // only a policy gets this far, and priorities overrule it
	}
	if header != "" {
		hold, _ := s.Value("message-group-hold")
		r.twoClasses, r.returnToBack, r.holdsKeys = false, false, argument.IsOn(hold)
	}
	if q.feed != nil {
		r.storeAll, r.dropReturns = true, q.feed.lone()
	}
	r.history = q.historyRule(s)
	q.setHistory(r.history)
	q.rules, q.ready.twoClasses = r, r.twoClasses
	q.weight.Store(r.weight())
	q.setOrder(header)
	changed := q.timeout.Swap(int64(r.consumerTimeout)) != int64(r.consumerTimeout)
	if timer := &q.env.TimeoutChanged; changed && q.unacked > 0 && timer.Fire != nil {
		q.env.Clock.Set(timer, q.env.Clock.Now())
	}
}

func streamRules(s argument.Settings) rules {
	r := rules{
		ttl: none, expires: none, consumerTimeout: none, maxLength: none, deliveryLimit: none,
		maxBytes: s.Limit("max-length-bytes", none), dedup: dedupRuleOf(s), storeAll: true, awaitCommit: true, retains: true,
	}
	age, _ := s.Text("max-age")
	if maxAge, ok := stream.ParseAge(age); ok {
		r.maxAge = maxAge
	}
	return r
}

// inheritedSettings returns the settings of a stream that are for its readers.
func inheritedSettings(s argument.Settings) (inherited field.Table) {
	for _, name := range []string{"message-group-header", "consumer-timeout"} {
		if v, ok := s.Value(name); ok {
			inherited = inherited.With(name, v)
		}
	}
	return inherited
}

func (q *Queue) queueRules(s argument.Settings) rules {
	r := rules{
		ttl:             s.Duration("message-ttl"),
		expires:         s.Duration("expires"),
		consumerTimeout: s.Duration("consumer-timeout"),
		maxLength:       s.Limit("max-length", none),
		maxBytes:        s.Limit("max-length-bytes", none),
		deliveryLimit:   s.Limit("delivery-limit", none),
		maxPriority:     uint8(s.Limit("max-priority", 0)),
	}
	if _, ok := s.Value("max-priority"); ok {
		r.maxPriority = max(r.maxPriority, 1) // RabbitMQ takes 0 for 1
	}
	single, _ := s.Value("single-active-consumer")
	r.singleActive, _ = single.AsBool()
	switch mode, _ := s.Text("overflow"); {
	case mode == "reject-publish":
		r.overflow = rejectPublish
	case mode == "reject-publish-dlx" && q.Type == Classic:
		r.overflow = rejectPublishDLX
	}
	if exchange, ok := s.Text("dead-letter-exchange"); ok {
		r.deadLetter = &deadLetterRule{exchange: exchange}
		r.deadLetter.key, r.deadLetter.hasKey = s.Text("dead-letter-routing-key")
		// Dropping the head would lose what at-least-once promises to keep.
		strategy, _ := s.Text("dead-letter-strategy")
		r.deadLetter.atLeastOnce = strategy == "at-least-once" && q.Type == Quorum && r.overflow == rejectPublish
	}
	r.retry, r.dedup = retryRuleOf(s), dedupRuleOf(s)
	r.countReturns = r.deliveryLimit >= 0 || r.retry != nil
	// A key without its message would turn away the publisher's second try.
	r.storeAll, r.awaitCommit = r.dedup != nil, r.dedup != nil && q.Stored()

	if q.Type == Quorum {
		r.deliveryLimit = s.Limit("delivery-limit", quorumDeliveryLimit)
		r.storeAll, r.awaitCommit, r.countReturns, r.returnInOrder = true, true, true, true
		r.returnToBack = r.deliveryLimit < 0
		r.twoClasses, r.preempts = r.maxPriority == 0, true
	}
	return r
}

func (r *rules) limited() bool { return r.maxLength >= 0 || r.maxBytes >= 0 }

func (r *rules) exceeded(messages int, bytes int64) bool {
	return (r.maxLength >= 0 && int64(messages) > r.maxLength) || (r.maxBytes >= 0 && bytes > r.maxBytes)
}

func (r *rules) outOfTries(returns uint32) bool {
	return r.deliveryLimit >= 0 && int64(returns) > r.deliveryLimit
}

// priorityOf returns the lane of a message with the given priority property.
func (r *rules) priorityOf(priority uint8) uint8 {
	if r.twoClasses {
		return min(priority/quorumHighPriority, 1)
	}
	return min(priority, r.maxPriority)
}
