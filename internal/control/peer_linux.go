package control

import (
	"net"
	"syscall"
)

// seesPeer reports whether the process at the other end is in our namespace of processes, or in
// one below it. The kernel gives any other the number 0.
func seesPeer(conn net.Conn) (seen bool) {
	raw, err := conn.(syscall.Conn).SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) {
			peer, err := syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED)
			seen = err == nil && peer.Pid != 0
		})
	}
	return seen && err == nil
}
