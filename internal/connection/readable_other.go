//go:build !unix

package connection

import "net"

// readable cannot look into a socket here, so a catch-up covers only what the
// reader has already been given.
func readable(net.Conn) bool { return false }
