//go:build unix

package check

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/settmq/settmq/persistence/diskstore"
)

func TestARepairByAnotherUserIsRefused(t *testing.T) {
	dir := t.TempDir()
	lock := filepath.Join(dir, "LOCK")
	if err := os.WriteFile(lock, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := diskstore.CheckOwner(dir); err != nil {
		t.Fatalf("the owner gets %v", err)
	}
	if err := os.Chown(lock, 65532, 65532); err != nil {
		t.Skipf("giving a file away takes root: %v", err)
	}
	if _, err := Directory(dir, true); err == nil || !strings.Contains(err.Error(), "sudo -u '#65532'") {
		t.Errorf("got %v, want a refusal that names the owner", err)
	}
}
