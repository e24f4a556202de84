package backup

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
)

// Save copies a backup, with gzip, to a file that only its owner can read. The file gets
// its name, replacing any other, only once it is verified and synced.
func Save(ctx context.Context, r io.Reader, path string) (Summary, error) {
	f, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.partial")
	if err != nil {
		return Summary{}, err
	}
	// The broker reclaims no space while it is read, so speed counts for more than size.
	buffered := bufio.NewWriterSize(f, bufferBytes)
	packed, _ := gzip.NewWriterLevel(buffered, gzip.BestSpeed) // the level is valid
	s, err := Verify(ctx, io.TeeReader(r, packed))
	if err == nil {
		err = errors.Join(packed.Close(), buffered.Flush(), f.Sync())
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return s, errors.Join(err, os.Remove(f.Name()))
	}
	return s, syncName(path)
}

func syncName(path string) error {
	if runtime.GOOS == "windows" { // where a directory cannot be synced
		return nil
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
