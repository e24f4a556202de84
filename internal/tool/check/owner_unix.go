//go:build unix

package check

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// checkOwner refuses a repair that would leave files which the broker's user cannot open.
func checkOwner(dir string) error {
	lock, err := os.Stat(filepath.Join(dir, "LOCK"))
	if err != nil {
		return nil // no broker has left a sign of who runs it
	}
	if owner := lock.Sys().(*syscall.Stat_t).Uid; int(owner) != os.Geteuid() {
		return fmt.Errorf("the files in %s belong to user %d, who could not open what a repair by another user writes; "+
			"run it as that user, such as with sudo -u '#%d'", dir, owner, owner)
	}
	return nil
}
