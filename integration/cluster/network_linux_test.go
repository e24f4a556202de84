package cluster

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

var (
	namespaces = flag.Bool("namespaces", false, "run each node of TestFaults in a network namespace of its own; it takes root")
	delay      = flag.Duration("delay", 5*time.Millisecond, "with -namespaces, how long a packet takes from one node to another")
)

// enterOwnNetwork, with -namespaces, runs the tests again in a new network namespace and exits,
// so that they change nothing of the machine's network.
func enterOwnNetwork() {
	const inside = "SETTMQ_TEST_OWN_NETWORK"
	if !*namespaces || os.Getenv(inside) != "" {
		return
	}
	again := exec.Command("sh", append([]string{"-c", `ip link set lo up && exec "$0" "$@"`}, os.Args...)...)
	again.Env, again.Stdout, again.Stderr = append(os.Environ(), inside+"=1"), os.Stdout, os.Stderr
	again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if err := again.Run(); err != nil {
		fmt.Fprintln(os.Stderr, "in a network namespace:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// network joins the namespaces of the nodes and of the test. Each has a TUN device, and the
// test carries the IP packets between those. So it needs no netem, which many kernels lack.
type network struct {
	mu    sync.Mutex
	hosts map[*node]byte // the last byte of the address
	cut   map[[2]byte]bool
}

const testHost = 254

func hostAddress(host byte) string { return fmt.Sprint("10.77.0.", host) }

// inNamespaces moves the nodes, which have yet to start, to namespaces of their own.
func (c *cluster) inNamespaces() {
	nw := &network{hosts: map[*node]byte{}, cut: map[[2]byte]bool{}}
	own, err := openDevice(testHost)
	check(c.t, err)
	devices := map[byte]*os.File{testHost: own}
	for i, n := range c.nodes {
		host, inside := byte(i+1), newNamespace(c.t)
		check(c.t, inside(func() (err error) {
			devices[host], err = openDevice(host)
			return err
		}))
		address := hostAddress(host)
		nw.hosts[n], n.amqpAddr, n.httpAddr, n.raftAddr = host, address+":5672", address+":15672", address+":25672"
		n.launch = func(cmd *exec.Cmd) error { return inside(cmd.Start) }
	}
	c.network, c.proxies = nw, nil
	for _, n := range c.nodes {
		c.configure(n, c.nodes...)
		n.flags = append(n.flags, "--remote-guest")
	}
	for host, device := range devices {
		c.t.Cleanup(func() { _ = device.Close() })
		go nw.carry(host, devices)
	}
}

// newNamespace returns a function that runs another in a new network namespace.
func newNamespace(t *testing.T) func(func() error) error {
	calls, results := make(chan func() error), make(chan error)
	go func() {
		runtime.LockOSThread() // for good: the thread ends with this goroutine
		results <- unix.Unshare(unix.CLONE_NEWNET)
		for call := range calls {
			results <- call()
		}
	}()
	t.Cleanup(func() { close(calls) })
	check(t, <-results)
	return func(call func() error) error {
		calls <- call
		return <-results
	}
}

const packetBytes = 9000

// openDevice gives the caller's namespace its address.
func openDevice(host byte) (*os.File, error) {
	const name = "settmq0"
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	request, err := unix.NewIfreq(name)
	if err == nil {
		request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
		err = unix.IoctlIfreq(fd, unix.TUNSETIFF, request)
	}
	if err == nil {
		script := fmt.Sprintf("ip link set lo up && ip addr add %s/24 dev %s && ip link set %[2]s mtu %d up", hostAddress(host), name, packetBytes)
		if output, failure := exec.Command("sh", "-c", script).CombinedOutput(); failure != nil {
			err = fmt.Errorf("%w: %s", failure, output)
		}
	}
	if err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), name), nil
}

// carry passes on what one host sends: to another node after the delay, and else at once.
func (nw *network) carry(from byte, devices map[byte]*os.File) {
	const headerBytes = 20 // which end with the destination
	type packet struct {
		to    *os.File
		bytes []byte
		due   time.Time
	}
	underWay := make(chan packet, 4096)
	defer close(underWay)
	go func() {
		for p := range underWay {
			time.Sleep(time.Until(p.due))
			_, _ = p.to.Write(p.bytes) // a network may lose it
		}
	}()
	for buffer := make([]byte, packetBytes); ; {
		n, err := devices[from].Read(buffer)
		if err != nil {
			return
		}
		to := buffer[headerBytes-1]
		switch device := devices[to]; {
		case n < headerBytes || buffer[0]>>4 != 4 || device == nil || nw.isCut(from, to):
		case from == testHost || to == testHost:
			_, _ = device.Write(buffer[:n]) // as above
		default:
			underWay <- packet{device, append([]byte(nil), buffer[:n]...), time.Now().Add(*delay)}
		}
	}
}

func (nw *network) isCut(from, to byte) bool {
	nw.mu.Lock()
	defer nw.mu.Unlock()
	return nw.cut[[2]byte{from, to}]
}

// set has the packets between two nodes pass, or be dropped.
func (nw *network) set(a, b *node, pass bool) {
	nw.mu.Lock()
	defer nw.mu.Unlock()
	x, y := nw.hosts[a], nw.hosts[b]
	nw.cut[[2]byte{x, y}], nw.cut[[2]byte{y, x}] = !pass, !pass
}
