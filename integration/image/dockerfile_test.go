package image

import (
	"os"
	"regexp"
	"testing"
)

// A check reads the store through a temporary directory, and a container's root may be read-only.
func TestTheImageHasATemporaryDirectory(t *testing.T) {
	dockerfile, err := os.ReadFile("../../Dockerfile")
	if err != nil {
		t.Fatal(err)
	}
	if !regexp.MustCompile(`\sTMPDIR=/dev/shm\s`).Match(dockerfile) {
		t.Error("the image does not set TMPDIR to a directory that containers can write")
	}
}
