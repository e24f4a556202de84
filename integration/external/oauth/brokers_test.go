package oauth

import (
	"bufio"
	"cmp"
	"flag"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/settmq/settmq/internal/binarytest"
)

var withRabbitMQ = flag.Bool("rabbitmq", false, "compare with a RabbitMQ that scripts/with-rabbitmq starts, on seven ports from RABBITMQ_FIRST_PORT")

const root = "../../.."

// start returns what a command prints before the line that says that it is ready.
func start(t *testing.T, cmd *exec.Cmd, ready string) (lines []string) {
	cmd.Stderr = os.Stderr
	output := bufio.NewScanner(must(cmd.StdoutPipe()))
	check(t, cmd.Start())
	for output.Scan() {
		if output.Text() == ready {
			return lines
		}
		lines = append(lines, output.Text())
	}
	t.Fatalf("%s has ended: %v\n%s", cmd.Path, cmd.Wait(), strings.Join(lines, "\n"))
	return nil
}

func startCommand(t *testing.T, conf string) map[string]string {
	binary, file := binarytest.Build(t), filepath.Join(t.TempDir(), "rabbitmq.conf")
	check(t, os.WriteFile(file, []byte(conf), 0o600))
	cmd := exec.Command(binary, "serve", "--in-memory", "--log-level", "error", "--config", file)
	for _, protocol := range []string{"amqp", "http", "mqtt", "stomp"} {
		cmd.Args = append(cmd.Args, "--"+protocol+"-addr", "127.0.0.1:0")
	}
	addrs := map[string]string{}
	for _, line := range start(t, cmd, "Server startup complete") {
		words := strings.Fields(line)
		if u, err := url.Parse(words[len(words)-1]); err == nil && u.Host != "" {
			addrs[u.Scheme] = u.Host
		} else {
			addrs[words[0]] = words[len(words)-1]
		}
	}
	t.Cleanup(func() {
		check(t, cmd.Process.Signal(os.Interrupt))
		check(t, cmd.Wait())
	})
	return addrs
}

func startRabbitMQ(t *testing.T, conf string) map[string]string {
	first := must(strconv.Atoi(cmp.Or(os.Getenv("RABBITMQ_FIRST_PORT"), "5780")))
	addr := func(offset int) string { return fmt.Sprint("127.0.0.1:", first+offset) }
	addrs := map[string]string{"amqp": addr(0), "http": addr(1), "mqtt": addr(5), "stomp": addr(6)}
	// It runs until its input ends, which is at the latest when this process does.
	cmd := exec.Command(root+"/scripts/with-rabbitmq", "sh", "-c", "echo ready; cat")
	cmd.Env = append(os.Environ(), "RABBITMQ_MORE_PLUGINS=rabbitmq_auth_backend_oauth2,rabbitmq_mqtt,rabbitmq_stomp",
		"RABBITMQ_MORE_CONF="+conf+"mqtt.listeners.tcp.1 = "+addrs["mqtt"]+"\nstomp.listeners.tcp.1 = "+addrs["stomp"])
	input := must(cmd.StdinPipe())
	start(t, cmd, "ready")
	t.Cleanup(func() {
		check(t, input.Close())
		check(t, cmd.Wait())
	})
	return addrs
}
