// Package control owns the socket through which the operator of a machine reaches the HTTP
// API of its broker with no password. The file system decides who that is: the socket lies
// in a directory that only the broker's own user, and root, may enter.
//
// Below a public directory that is not enough. The containers of a pod share /dev/shm, and the
// root of one may have no way to another's data. There a peer must also be in the same container.
package control

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"time"
)

const (
	directoryName = "settmq.control"
	// maxPathBytes is what a socket's address holds on macOS. Linux has four more.
	maxPathBytes = 103
)

// The paths under /api/ that only the socket has. A node answers them itself, also
// when its cluster has no leader.
const (
	NodePath = "control/node"
	StopPath = "control/stop"
)

// Node is what a node tells of itself at NodePath.
type Node struct {
	Name, Host string
	Version    string
	PID        int
	Uptime     time.Duration
	DataDir    string
	Clustered  bool
	Listeners  []Listener
	// Alarms has the reason of each of this node's own alarms, by source.
	Alarms map[string]string

	MemoryUsed, MemoryLimit      int64
	DiskFree, DiskFreeLimit      int64
	Descriptors, DescriptorLimit int
}

// Listener is a port, with the name that the HTTP API has for its protocol.
type Listener struct {
	Protocol string
	Addr     netip.AddrPort
}

// ErrTaken says that another broker answers on the socket.
var ErrTaken = errors.New("another settmq has its control socket there; give each broker its own control-dir")

// ErrOtherContainer says that the broker at the socket would not take this process's commands.
var ErrOtherContainer = errors.New("the broker at the control socket is in another container; run the command there")

// Path returns where the socket of a control directory is.
func Path(dir string) string { return filepath.Join(dir, directoryName, "socket") }

// Listen makes the socket in dir, in place of one that a killed broker has left.
func Listen(dir string) (net.Listener, error) {
	path := Path(dir)
	if len(path) > maxPathBytes {
		return nil, fmt.Errorf("the path of a socket has at most %d bytes, and this one would have %d", maxPathBytes, len(path))
	}
	if conn, err := net.Dial("unix", path); err == nil {
		_ = conn.Close() // nothing was written
		return nil, ErrTaken
	}
	// A directory that is there already may be somebody else's, or open to others.
	private := filepath.Dir(path)
	if err := os.RemoveAll(private); err != nil {
		return nil, err
	}
	if err := os.Mkdir(private, 0o700); err != nil {
		return nil, err
	}
	l, err := listenPrivately(path)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(private))
	}
	return &socket{l, private, isPublic(dir)}, nil
}

func listenPrivately(path string) (net.Listener, error) {
	info, err := os.Lstat(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	if info.Mode().Perm()&0o077 != 0 {
		return nil, errors.New("the file system does not keep other users out of a directory")
	}
	return net.Listen("unix", path)
}

type socket struct {
	net.Listener
	private string
	public  bool // the directory above private
}

// isPublic reports whether a directory is one like /tmp, that is there for all.
func isPublic(dir string) bool {
	info, err := os.Stat(dir)
	return err != nil || info.Mode()&os.ModeSticky != 0
}

func (s *socket) Accept() (net.Conn, error) {
	for {
		conn, err := s.Listener.Accept()
		if err != nil || !s.public || seesPeer(conn) {
			return conn, err
		}
		_ = conn.Close() // nothing was written
	}
}

func (s *socket) Close() error {
	if err := s.Listener.Close(); err != nil {
		return err
	}
	return os.Remove(s.private)
}

// Dial connects to the broker whose control directory is dir.
func Dial(ctx context.Context, dir string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", Path(dir))
	if err == nil && isPublic(dir) && !seesPeer(conn) {
		return nil, errors.Join(ErrOtherContainer, conn.Close())
	}
	return conn, err
}
