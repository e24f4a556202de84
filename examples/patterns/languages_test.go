package patterns_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/settmq/settmq/broker/brokertest"
)

// printed is the output of each recipe, in Python and in Node alike.
var printed = map[string]string{
	"work_queue":        "working on video\nworking on thumbnail\n",
	"publish_subscribe": "audit got 7 created\naudit got 7 paid\nshipping got 7 paid\n",
	"rpc":               "the answer is BADGER\n",
	"delay":             "due: in a moment\n",
	"retry":             strings.Repeat("failing to notify the shop\n", 3) + "dead-lettered: delivery_limit\n",
	"ordering":          "at once: 7 created, 8 created\nafter the ack: 7 paid\n",
	"replay":            "billing got +10\nbilling got -3\noffset 0: +10\noffset 1: -3\n",
	"exactly_once":      "payments: 1\nreceipts: 1\n",
}

func TestPython(t *testing.T) { runRecipes(t, "../python", ".py", pythonWithPika(t), "-B") }

func pythonWithPika(t *testing.T) string {
	// Debian's packages are seen only by Debian's Python, which need not be first on PATH.
	for _, python := range []string{"python3", "/usr/bin/python3"} {
		if exec.CommandContext(t.Context(), python, "-c", "import pika").Run() == nil {
			return python
		}
	}
	missing(t, "Python 3.10 or later with pika")
	return ""
}

func TestNode(t *testing.T) {
	probe := exec.CommandContext(t.Context(), "node", "-e", "import('amqplib')")
	probe.Dir = "../node"
	if probe.Run() != nil {
		missing(t, "Node, and npm ci in examples/node")
	}
	runRecipes(t, "../node", ".js", "node")
}

func missing(t *testing.T, what string) {
	report := t.Skipf
	if os.Getenv("SETTMQ_TEST_CLIENTS") == "required" {
		report = t.Fatalf
	}
	report("needs %s; integration/clients/install.sh installs that on Debian", what)
}

func runRecipes(t *testing.T, dir, extension, program string, flags ...string) {
	files, err := filepath.Glob(filepath.Join(dir, "*"+extension))
	if err != nil {
		t.Fatal(err)
	}
	files = slices.DeleteFunc(files, func(file string) bool { return filepath.Base(file) == "common"+extension })
	if len(files) != len(printed) {
		t.Errorf("found %v, want %d recipes", files, len(printed))
	}
	for _, file := range files {
		recipe := strings.TrimSuffix(filepath.Base(file), extension)
		t.Run(recipe, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			cmd := exec.CommandContext(ctx, program, append(slices.Clone(flags), file)...)
			cmd.Env = append(os.Environ(), "AMQP_URL="+brokertest.New(t).URL())
			var stderr strings.Builder
			cmd.Stderr = &stderr
			if got, err := cmd.Output(); err != nil || string(got) != printed[recipe] {
				t.Fatalf("got %q, want %q: %v\n%s", got, printed[recipe], err, &stderr)
			}
		})
	}
}
