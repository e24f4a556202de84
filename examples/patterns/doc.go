// Package patterns holds the recipes of docs/patterns.md as runnable examples.
// Each starts a broker of its own and talks to it through amqp091-go:
//
//	go test -v ./examples/patterns
package patterns
