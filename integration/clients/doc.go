// Package clients runs a small self-checking job for each of Celery, pika,
// amqplib, Bunny, php-amqplib and the Java client, against settmq or the broker
// in AMQP_URL. The jobs are in testdata, and use only each client's public API.
//
// install.sh installs the clients on Debian. A test whose client is missing is
// skipped, or fails if SETTMQ_TEST_CLIENTS is "required".
//
// amqp091-go.sh runs that client's own integration suite against settmq.
// amqp10-go.sh does so for the two Go clients of AMQP 1.0.
package clients
