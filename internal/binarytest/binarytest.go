// Package binarytest gives tests the settmq binary of this checkout, or the one that
// SETTMQ_BINARY names.
package binarytest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// Build returns the path of a binary that lasts as long as the test.
func Build(t testing.TB) string {
	t.Helper()
	path, err := build(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Run is m.Run with a binary at *path. It builds one if that is empty.
func Run(m *testing.M, path *string) (code int) {
	if *path != "" {
		return m.Run()
	}
	dir, err := os.MkdirTemp("", "settmq-binary")
	if err == nil {
		defer func() { _ = os.RemoveAll(dir) }() // the tests have their result
		*path, err = build(dir)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return m.Run()
}

func build(dir string) (path string, err error) {
	if path = os.Getenv("SETTMQ_BINARY"); path != "" {
		return path, nil
	}
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/settmq/settmq").Output()
	if err != nil {
		return "", fmt.Errorf("cannot find settmq's module: %w", err)
	}
	// "go build" links anew for each package that asks, while "go run" keeps the binary in Go's cache.
	path = filepath.Join(dir, "settmq")
	cmd := exec.Command("go", "run", "-exec", "cp", "./cmd/settmq", path)
	if runtime.GOOS == "windows" {
		path += ".exe"
		cmd = exec.Command("go", "build", "-o", path, "./cmd/settmq")
	}
	cmd.Dir = strings.TrimSpace(string(root))
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("cannot build settmq: %w\n%s", err, output)
	}
	return path, nil
}
