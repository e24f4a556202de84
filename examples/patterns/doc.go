// Package patterns holds the recipes of docs/patterns.md as runnable examples.
// Each starts a broker of its own and talks to it through amqp091-go. Its tests
// also run the recipes in ../python and ../node:
//
//	go test -v ./examples/patterns
package patterns
