//go:build !linux

package diskstore

func setReadAhead(string, bool) {}

func preparePages(string, int64, int64) {}
