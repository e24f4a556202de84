// Package faults runs the real binary, and kills it, starves it and damages its
// files. It consists of tests only, which need Linux.
//
// Each test does a quick share by default; docs/tests.md has the flags
// for the full runs. Those that mount a small filesystem need root, and say so
// when they skip.
package faults
