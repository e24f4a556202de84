// Package restore makes a data directory of a backup.
package restore

import (
	"context"
	"io"

	"github.com/settmq/settmq/internal/backup"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/persistence/diskstore"
)

// Run loads a backup into dir, which must be empty or missing, and which
// is left empty if that fails.
func Run(ctx context.Context, r io.Reader, dir string) (s backup.Summary, err error) {
	err = diskstore.Restore(dir, diskstore.Options{Definitions: commit.Definitions}, func(put func(key, value []byte) error) (uint64, error) {
		var err error
		s, err = backup.Read(ctx, r, put)
		return s.Commit, err
	})
	return s, err
}
