// Package management tests the HTTP API from outside, with rabbit-hole and
// amqp091-go.
//
// By default every test starts its own settmq. With AMQP_URL and MANAGEMENT_URL
// set, the same tests run against that broker instead, each in a vhost of its
// own, which is how they are held to RabbitMQ's behaviour:
//
//	AMQP_URL=amqp://guest:guest@127.0.0.1:5672/ MANAGEMENT_URL=http://127.0.0.1:15672 \
//		go -C integration/external test ./management
//
// AMQP_URL's user is an administrator. Tests of what only settmq does are then
// skipped. The test of rabbitmqadmin (version 1) needs that program in PATH.
//
// TestAnswersHaveRabbitMQsShape compares settmq with that broker, and otherwise
// with testdata/rabbitmq-shapes.txt, which it writes from that broker if
// SETTMQ_RECORD is set. With RABBITMQ_SOURCE naming a checkout of rabbitmq-server,
// another test checks that it has a probe for every route of the dispatcher.
package management
