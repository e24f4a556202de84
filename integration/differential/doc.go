// Package differential plays seeded random sequences of AMQP methods against
// two brokers in step, and compares all that a client can see: reply codes,
// confirms, returns, counts, each message's consumer, flags and properties, and
// the order of the methods on each channel.
// A sequence that shows a difference is shrunk and printed.
//
// One broker is settmq, which some sequences also restart. The other is the one
// in AMQP_URL or, without that, a settmq that is never restarted. Policies are
// set only if MANAGEMENT_URL has the HTTP API of the broker in AMQP_URL.
//
//	export AMQP_URL=amqp://localhost MANAGEMENT_URL=http://localhost:15672
//	go test ./integration/differential -v -sequences 2000
//	go test ./integration/differential -seed 1234 -sequences 1
//
// Sequences stay clear of the differences in docs/compatibility.md, and of what
// two correct brokers need not agree on: streams, the queue that a consistent
// hash picks, TTLs other than zero or hours, the choice among consumers of one
// priority, and the order of messages that race each other into a queue.
package differential
