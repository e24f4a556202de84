// Package cluster tests clusters of real settmq processes from the outside,
// through AMQP, HTTP, the command line and signals. It builds the command with
// the Go tool, and uses only loopback.
//
// The default sizes are quick. docs/tests.md has the flags for long runs.
package cluster
