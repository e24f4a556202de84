// Package simulation crashes the broker's core at its commit seam, from a seed,
// and holds what recovers to a model. It consists of tests only.
//
// A run does random work in steps, and remembers after each what a crash should
// leave. The committer moves only when the run says so, which makes a seed
// repeat. After a crash the recovered state must be that of one of the steps,
// and of none before the last one that was answered for.
//
// To cover a feature, implement scenario in a file of its own and add it to
// scenarios. What needs real concurrency is left to the stress test.
//
//	go test ./internal/simulation -crashes 10000
//	go test ./internal/simulation -run Crashes/streams -seed 17 -v
//	go test ./internal/simulation -run AtOnce -race -messages 5000
package simulation
