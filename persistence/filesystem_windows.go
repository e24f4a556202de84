package persistence

import (
	"fmt"
	"io/fs"
	"math"
	"os"

	"golang.org/x/sys/windows"
)

func statFilesystem(path string) (filesystem, error) {
	var free, total uint64
	name, err := windows.UTF16PtrFromString(path)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(name, &free, &total, nil)
	}
	if err != nil {
		return filesystem{}, fmt.Errorf("measuring free disk space: %w", err)
	}
	return filesystem{bytes: int64(free), inodes: math.MaxInt64, totalBytes: int64(total)}, nil
}

func allocatedBytes(info fs.FileInfo) int64 { return info.Size() }

// syncDirectory does nothing: Windows cannot sync a directory.
func syncDirectory(*os.File) error { return nil }
