// Package amqp10 tests AMQP 1.0 through Azure's go-amqp and RabbitMQ's Go client for it.
//
// With AMQP_URL and MANAGEMENT_URL set the tests run against that broker, each in a vhost of
// its own, and skip what only settmq does.
package amqp10
