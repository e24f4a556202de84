package clients

import (
	"crypto/rand"
	"os"
	"strings"
	"testing"

	"github.com/settmq/settmq/broker/brokertest"
)

// The job gets the broker in STOMP_ADDR, and is otherwise like those of TestClients.
func TestStompPy(t *testing.T) {
	t.Parallel()
	require(t, "stomp.py", []string{python, "-c", "import stomp"})
	addr := os.Getenv("STOMP_ADDR")
	if addr == "" {
		addr = brokertest.New(t).STOMPAddr()
	}
	output, err := run(t, []string{python, "-B", "stomp_job.py"}, "STOMP_ADDR="+addr, "JOB_NAME=stomp-py-"+rand.Text()[:10])
	if err != nil || !strings.HasSuffix("\n"+output, "\nok\n") {
		t.Fatalf("the job failed: %v\n%s", err, output)
	}
}
