// Package diskstore is the persistence.Store on disk: a short log in front of
// Badger, with the reclaim and the guards that a queue needs. No other package
// imports Badger.
package diskstore
