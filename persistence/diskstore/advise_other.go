//go:build !linux

package diskstore

func setReadAhead(string, bool) {}
