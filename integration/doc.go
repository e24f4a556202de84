// Package integration tests the broker from outside, as an AMQP client sees it.
//
// By default every test starts its own settmq. With AMQP_URL set, the same
// tests run against that broker instead, which is how they are held to
// RabbitMQ's behaviour:
//
//	AMQP_URL=amqp://guest:guest@127.0.0.1:5672/ go test ./integration
//
// That broker needs default settings and the consistent-hash, random-exchange
// and sharding plugins. The tests of policies also need its HTTP API in
// MANAGEMENT_URL. Tests of what only settmq does are then skipped, each with its
// reason.
//
// Two tests wait out the broker's real-time socket limits (10 and 30 seconds)
// and run only when SETTMQ_SLOW_TESTS is set.
package integration
