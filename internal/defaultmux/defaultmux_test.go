package defaultmux

import (
	"expvar"
	"io"
	"net/http"
	"net/http/httptest"
	_ "net/http/pprof"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestAHostGetsWhatItAskedFor(t *testing.T) {
	// Neither a route nor a variable can be taken back, so each run has a process.
	const inChild = "SETTMQ_TEST_AS_HOST"
	if os.Getenv(inChild) == "" {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run="+t.Name())
		cmd.Env = append(os.Environ(), inChild+"=1")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return
	}
	serves := func(path, want string) {
		t.Helper()
		w := httptest.NewRecorder()
		http.DefaultServeMux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
		if !strings.Contains(w.Body.String(), want) {
			t.Errorf("%s has no %q: %.100s", path, want, w.Body)
		}
	}
	says := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
	}
	serves("/debug/pprof/", "goroutine")
	serves(varsPath, "404")
	http.Handle("/", says("front page"))
	serves(varsPath, "front page")
	http.Handle(varsPath, says("its own"))
	serves(varsPath, "its own")
	expvar.NewInt("orders").Set(7)
	serves(varsPath, `"orders": 7`)
}
