//go:build unix

package diskstore

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// CheckOwner refuses a change that would leave files which the broker's user cannot open.
func CheckOwner(dir string) error {
	lock, err := os.Stat(filepath.Join(dir, lockName))
	if err != nil {
		return nil // no broker has left a sign of who runs it
	}
	if owner := lock.Sys().(*syscall.Stat_t).Uid; int(owner) != os.Geteuid() {
		return fmt.Errorf("the files in %s belong to user %d, who could not open what another user writes; "+
			"run it as that user, such as with sudo -u '#%d'", dir, owner, owner)
	}
	return nil
}
