// Package nested makes "go test ./..." run the module in integration/external too,
// which that pattern leaves out. To choose among those tests, run them directly:
//
//	go -C integration/external test ./console -run TestConsole
package nested

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"
	"time"
)

const module = "../external"

func TestExternalModule(t *testing.T) {
	if _, err := os.Stat(module); errors.Is(err, fs.ErrNotExist) {
		t.Skip("integration/external is only in a clone, not in the module's download")
	}
	declareInputs(t)
	args := []string{"test", "-C", module, "-count=1"}
	if testing.Verbose() {
		args = append(args, "-v")
	}
	if build, ok := debug.ReadBuildInfo(); ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	if deadline, ok := t.Deadline(); ok {
		// A test that hangs is to time out first, since it can say where.
		args = append(args, "-timeout", (time.Until(deadline) * 3 / 4).String())
	}
	output, err := exec.CommandContext(t.Context(), "go", append(args, "./...")...).CombinedOutput()
	t.Logf("%s", output)
	if err != nil {
		t.Fatal(err)
	}
}

// declareInputs reads what the result depends on. Go caches a result until a
// file, directory or variable that this process read has changed, and does not
// see what a child process reads.
func declareInputs(t *testing.T) {
	for _, name := range []string{
		"PATH", "AMQP_URL", "MANAGEMENT_URL", "RABBITMQ_SOURCE",
		"SETTMQ_BINARY", "SETTMQ_RECORD", "SETTMQ_TEST_BROWSER", "SETTMQ_TEST_CHROMIUM", "SETTMQ_TEST_SCREENSHOTS",
	} {
		os.Getenv(name)
	}
	err := filepath.WalkDir("../..", func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && slices.Contains([]string{".git", "node_modules", "settmq-data"}, entry.Name()) {
			return filepath.SkipDir
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
