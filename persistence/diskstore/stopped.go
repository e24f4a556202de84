package diskstore

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"
)

// OpenStopped is Open for a command that works on a stopped broker's directory. It makes no
// new store of a mistyped name, and leaves no file that the broker could not open.
func OpenStopped(dir string, o Options) (*Disk, error) {
	if _, err := os.Stat(filepath.Join(dir, badger.ManifestFilename)); err != nil {
		return nil, fmt.Errorf("%s is not a data directory; name the broker's with --data-dir", dir)
	}
	if !o.ReadOnly {
		if err := CheckOwner(dir); err != nil {
			return nil, err
		}
	}
	return Open(dir, o)
}
