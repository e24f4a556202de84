package brokertest_test

import (
	"os/exec"
	"strings"
	"testing"
)

// Every project that tests with this package downloads and compiles what it imports.
func TestABrokerInMemoryIsBuiltWithoutBadgerRaftOrOAuth(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"github.com/dgraph-io/", "go.etcd.io/raft", "google.golang.org/protobuf", "go-jose", "go-oidc", "x/oauth2"} {
		if strings.Contains(string(out), name) {
			t.Errorf("importing brokertest imports %s; what needs it belongs in internal/node/durable or internal/oauth", name)
		}
	}
}
