package clients

import (
	"context"
	"crypto/rand"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/settmq/settmq/broker/brokertest"
)

const (
	// python is Debian's, which sees Debian's packages whatever is first on PATH.
	python    = "/usr/bin/python3"
	classPath = "/usr/share/java/amqp-client.jar:/usr/share/java/slf4j-api.jar:/usr/share/java/slf4j-nop.jar"
)

var clients = []struct {
	name       string
	probe, job []string // probe succeeds if the client is installed
}{
	{"celery", []string{python, "-c", "import celery"}, []string{python, "-B", "celery_job.py"}},
	{"pika", []string{python, "-c", "import pika"}, []string{python, "-B", "pika_job.py"}},
	{"amqplib", []string{"node", "-e", "require.resolve('amqplib')"}, []string{"node", "amqplib_job.js"}},
	{"rhea", []string{"node", "-e", "require.resolve('rhea')"}, []string{"node", "rhea_job.js"}},
	{"proton", []string{python, "-c", "import proton"}, []string{python, "-B", "proton_job.py"}},
	{"bunny", []string{"ruby", "-e", "require 'bunny'"}, []string{"ruby", "bunny_job.rb"}},
	{"php-amqplib", []string{"php", "-r", "require 'PhpAmqpLib/autoload.php';"}, []string{"php", "php_amqplib_job.php"}},
	{"java", []string{"javap", "-cp", classPath, "com.rabbitmq.client.Channel"}, []string{"java", "-cp", classPath, "JavaJob.java"}},
}

// Each job gets the broker in AMQP_URL and a prefix for its names in JOB_NAME.
// It deletes what it declared, and prints "ok" last if every check held.
func TestClients(t *testing.T) {
	for _, client := range clients {
		t.Run(client.name, func(t *testing.T) {
			t.Parallel()
			require(t, client.name, client.probe)
			output, err := run(t, client.job, "AMQP_URL="+brokerURL(t), "JOB_NAME="+client.name+"-"+rand.Text()[:10])
			if err != nil || !strings.HasSuffix("\n"+output, "\nok\n") {
				t.Fatalf("the job failed: %v\n%s", err, output)
			}
		})
	}
}

// require skips the test if a client is not installed, or in CI fails it.
func require(t *testing.T, name string, probe []string) {
	if output, err := run(t, probe); err != nil {
		report := t.Skipf
		if os.Getenv("SETTMQ_TEST_CLIENTS") == "required" {
			report = t.Fatalf
		}
		report("%s is not installed (run integration/clients/install.sh): %v\n%s", name, err, output)
	}
}

func run(t *testing.T, command []string, env ...string) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = "testdata", append(os.Environ(), env...), time.Second
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// brokerURL leaves nothing to defaults, on which the clients disagree: some
// read a final "/" as the empty vhost.
func brokerURL(t *testing.T) string {
	address := os.Getenv("AMQP_URL")
	if address == "" {
		address = brokertest.New(t).URL()
	}
	u, err := url.Parse(address)
	if err != nil {
		t.Fatal(err)
	}
	if u.User == nil {
		u.User = url.UserPassword("guest", "guest")
	}
	if u.Port() == "" {
		u.Host += ":5672"
	}
	if u.Path == "" || u.Path == "/" {
		u.Path, u.RawPath = "//", "/%2F"
	}
	return u.String()
}
