// Package cluster owns replication: one etcd Raft group whose entries are the
// broker's commits. The leader runs the ordinary broker over a Leadership, which is
// a store like any other. The other nodes apply its commits without knowing what
// they mean, and link their clients' sessions to it.
//
// The logic is in core, which is deterministic and which the simulation drives
// as it is. Cluster is the edge around it: a mutex, a ticker, the writer of
// rounds, and the connections.
//
// A commit goes this way:
//
//  1. The broker gives it to its Leadership (leadership.go).
//  2. The leader proposes it (leader.go), in parts (entry.go).
//  3. Every member adds the parts to its log (log.go), and syncs them in a round
//     (round.go).
//  4. Once a majority has them, every member applies the commit (apply.go) to
//     its state in memory (state.go), and the leader's broker gets its answer.
//  5. A later round writes the state to the store, many commits at once.
package cluster
