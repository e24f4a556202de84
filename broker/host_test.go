package broker_test

import (
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/settmq/settmq/broker"
)

func TestTheHostsDefaultMuxServesNothing(t *testing.T) {
	b, err := broker.Start(broker.Config{DataDir: t.TempDir(), AMQPAddr: "127.0.0.1:0", HTTPAddr: "127.0.0.1:0", Pprof: true})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = b.Close() }()
	for _, path := range []string{"/", "/debug/pprof/", "/debug/pprof/cmdline", "/debug/vars", "/debug/requests", "/debug/events", "/metrics"} {
		for _, method := range []string{http.MethodGet, http.MethodHead} {
			w := httptest.NewRecorder()
			http.DefaultServeMux.ServeHTTP(w, httptest.NewRequest(method, path, nil))
			if w.Code != http.StatusNotFound {
				t.Errorf("%s %s: got %d", method, path, w.Code)
			}
		}
	}
}

// These packages add routes or flags to whatever program imports them.
func TestNoDependencyRegistersRoutesOrFlags(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"net/http/pprof", "golang.org/x/net/trace", "flag"} {
		if slices.Contains(strings.Fields(string(out)), name) {
			t.Errorf("importing broker imports %s", name)
		}
	}
}
