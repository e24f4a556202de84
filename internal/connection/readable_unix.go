//go:build unix

package connection

import (
	"net"
	"syscall"
)

// readable reports whether a read would return at once, with bytes or the end.
func readable(socket net.Conn) (ready bool) {
	conn, ok := socket.(syscall.Conn)
	if !ok {
		return false
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return false
	}
	// Go's sockets do not block, so this fails with EAGAIN if nothing is there.
	_ = raw.Control(func(fd uintptr) {
		_, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK)
		ready = err != syscall.EAGAIN
	})
	return ready
}
