package diskstore

import (
	"errors"
	"fmt"
	"io/fs"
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
	return filesystem{bytes: int64(free), inodes: unlimited, totalBytes: int64(total)}, nil
}

func allocatedBytes(info fs.FileInfo) int64 { return info.Size() }

// syncDirectory does nothing: Windows cannot sync a directory.
func syncDirectory(*os.File) error { return nil }

// syncMapped syncs a file that Badger writes through a mapping. File.Sync leaves
// out mapped pages, so they are flushed first, through a view of the same file.
func syncMapped(path string) (err error) {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	mapping, err := windows.CreateFileMapping(windows.Handle(f.Fd()), nil, windows.PAGE_READWRITE, 0, 0, nil)
	if err != nil {
		return os.NewSyscallError("CreateFileMapping", err)
	}
	defer func() { err = errors.Join(err, windows.CloseHandle(mapping)) }()
	view, err := windows.MapViewOfFile(mapping, windows.FILE_MAP_WRITE, 0, 0, 0)
	if err != nil {
		return os.NewSyscallError("MapViewOfFile", err)
	}
	return errors.Join(windows.FlushViewOfFile(view, 0), windows.UnmapViewOfFile(view), f.Sync())
}
