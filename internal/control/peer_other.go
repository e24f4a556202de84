//go:build !linux

package control

import "net"

// seesPeer is true where there are no containers.
func seesPeer(net.Conn) bool { return true }
