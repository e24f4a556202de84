// Package cli tests the settmq command's work on a running broker, by building
// the command and running it.
//
// The migration tests move from one settmq to another. To move from a RabbitMQ,
// set SETTMQ_TEST_MIGRATE_FROM to the URL of its management API, with a login.
// They change only a vhost and a user of their own there.
package cli
