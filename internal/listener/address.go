package listener

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// Off is the address of a listener that is not wanted.
const Off = "off"

// listenFailure says in plain words why an address could not be listened on.
func listenFailure(address string, err error) error {
	_, port, splitErr := net.SplitHostPort(address)
	_, portErr := strconv.ParseUint(port, 10, 16)
	_, isDNS := errors.AsType[*net.DNSError](err)
	switch {
	case strings.Contains(address, "://"):
		return errors.New("an address is HOST:PORT, and not a URL")
	case strings.Trim(address, "0123456789") == "":
		return fmt.Errorf("an address is HOST:PORT; write 127.0.0.1:%s for this machine only, or :%[1]s for all interfaces", address)
	case splitErr != nil:
		return fmt.Errorf("an address is HOST:PORT, as in 127.0.0.1:5672, [::1]:5672 or :5672, or else %q", Off)
	case portErr != nil:
		return errors.New("the port must be a number from 0 to 65535")
	case isDNS:
		return errors.New("the host's name cannot be resolved")
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return errors.New("this machine has no such address")
	case errors.Is(err, syscall.EACCES):
		return errors.New("permission denied; a port below 1024 needs privileges")
	}
	if cause, ok := errors.AsType[*os.SyscallError](err); ok {
		return cause.Err
	}
	return err
}
