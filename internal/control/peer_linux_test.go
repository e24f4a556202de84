package control

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// TestMain plays a part in a container, if the test binary is started for one.
func TestMain(m *testing.M) {
	dir := os.Getenv("CONTROL_TEST_DIR")
	if dir == "" {
		os.Exit(m.Run())
	}
	if os.Args[1] == "dial" {
		_, err := Dial(context.Background(), dir)
		fmt.Println(errors.Is(err, ErrOtherContainer))
		return
	}
	l, err := Listen(dir)
	fmt.Println(err)
	for err == nil {
		var conn net.Conn
		if conn, err = l.Accept(); err == nil {
			_, err = io.WriteString(conn, "served")
			err = errors.Join(err, conn.Close())
		}
	}
}

// inContainer returns the first line that the part prints.
func inContainer(t *testing.T, part, dir string) string {
	cmd := exec.CommandContext(t.Context(), os.Args[0], part)
	cmd.Env = append(os.Environ(), "CONTROL_TEST_DIR="+dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
	out, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Skipf("a namespace of processes needs root: %v", err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // it may have been killed
	line, _ := bufio.NewReader(out).ReadString('\n')
	return line
}

func TestAPublicDirectoryLetsNoOtherContainerIn(t *testing.T) {
	for mode, want := range map[os.FileMode]string{0o700: "served false\n", 0o777 | os.ModeSticky: " true\n"} {
		dir, err := os.MkdirTemp("", "ctl") // a test's own may be too long for a socket
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = os.RemoveAll(dir) })
		if err := os.Chmod(dir, mode); err != nil {
			t.Fatal(err)
		}
		if line := inContainer(t, "listen", dir); line != "<nil>\n" {
			t.Fatal(line)
		}
		conn, err := net.Dial("unix", Path(dir))
		if err != nil {
			t.Fatal(err)
		}
		answer, err := io.ReadAll(conn)
		if got := string(answer) + " " + inContainer(t, "dial", dir); got != want || errors.Join(err, conn.Close()) != nil {
			t.Errorf("with %v the answer and the refusal are %q, want %q: %v", mode, got, want, err)
		}
		if _, err := Listen(dir); !errors.Is(err, ErrTaken) {
			t.Errorf("with %v a second broker gets %v", mode, err)
		}
	}
}
