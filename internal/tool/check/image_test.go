package check

import (
	"os"
	"regexp"
	"testing"
)

// A check reads the store through a temporary directory, and scratch has no /tmp.
func TestTheImageHasATemporaryDirectory(t *testing.T) {
	dockerfile, err := os.ReadFile("../../../Dockerfile")
	if err != nil {
		t.Fatal(err)
	}
	if !regexp.MustCompile(`(?ms)^FROM scratch\s.*^ENV TMPDIR=/dev/shm\s`).Match(dockerfile) {
		t.Error("the image does not set TMPDIR to a directory that containers can write")
	}
}
