//go:build !linux

package persistence

func adviseLogs(activeLogs, *activeLogs) {}
