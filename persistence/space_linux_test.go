package persistence

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

func mountTmpfs(t *testing.T, limits string) string {
	t.Helper()
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, limits); err != nil {
		t.Skipf("needs the right to mount a tmpfs: %v", err)
	}
	t.Cleanup(func() { check(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}

func watchAlarm(o *Options) (alarm func() string) {
	var reason atomic.Value
	reason.Store("")
	o.OnAlarm = func(r string) { reason.Store(r) }
	return func() string { return reason.Load().(string) }
}

// This test uses the real sizes.
func TestFullDiskAlarmsAndDrains(t *testing.T) {
	o := Options{tick: small().tick}
	alarm := watchAlarm(&o)
	d := open(t, mountTmpfs(t, "size=400m"), o)
	n, block := 0, noise(0, blockBytes)
	write := func() {
		writes := dels(n, n+32)
		for i := range writes {
			writes[i].Value = block
		}
		apply(t, d, writes...)
		n += len(writes)
	}
	for alarm() == "" {
		write()
	}
	if u, err := d.Usage(); err != nil || u.Free > u.FreeLimit || u.Free < u.FreeLimit-8<<20 || alarm() != "low on disk space" {
		t.Fatalf("alarm %q at %+v: %v", alarm(), u, err)
	}
	for range inFlightBytes / (32 * blockBytes) {
		write()
	}
	apply(t, d, dels(1, n)...)
	eventually(t, "the alarm clears", func() bool { return alarm() == "" })
	expect(t, d, Range{}, model{name(0): block})
}

func fill(t *testing.T, dir string, leaveBytes int64) (undo func()) {
	t.Helper()
	free, err := statFilesystem(dir)
	check(t, err)
	f, err := os.CreateTemp(dir, "filler")
	check(t, err)
	check(t, errors.Join(syscall.Fallocate(int(f.Fd()), 0, 0, free.bytes-leaveBytes), f.Close()))
	return func() { check(t, os.Remove(f.Name())) }
}

func TestAlarmFollowsOtherUsersOfTheDisk(t *testing.T) {
	mount, o := mountTmpfs(t, "size=64m"), small()
	o.FreeLimit = 48 << 20
	alarm := watchAlarm(&o)
	d := open(t, filepath.Join(mount, "data"), o)
	undoMost := fill(t, mount, 49<<20)
	undoRest := fill(t, mount, 47<<20)
	eventually(t, "the alarm is raised", func() bool { return alarm() != "" })
	undoRest()
	if apply(t, d); alarm() == "" {
		t.Fatal("the alarm cleared just above the limit")
	}
	undoMost()
	eventually(t, "the alarm clears", func() bool { return alarm() == "" })
}

func TestTheCommitThatCrossesTheLimitRaisesTheAlarm(t *testing.T) {
	mount, o := mountTmpfs(t, "size=64m"), manual()
	o.FreeLimit = 48 << 20
	alarm := watchAlarm(&o)
	d := open(t, filepath.Join(mount, "data"), o)
	fill(t, mount, 49<<20)
	if apply(t, d, puts(0, 2, maxValueBytes)...); alarm() != "low on disk space" {
		t.Fatalf("the alarm is %q", alarm())
	}
}

func TestFullDiskIsAnError(t *testing.T) {
	for _, leaveBytes := range []int64{0, 3 << 20} {
		mount := mountTmpfs(t, "size=16m")
		dir := filepath.Join(mount, "data")
		d := open(t, dir, manual())
		apply(t, d, puts(0, 10, 5000)...)
		undo := fill(t, mount, leaveBytes)
		if err := d.Apply(&Commit{Number: 2, Writes: puts(10, 14, maxValueBytes)}); err == nil || !strings.Contains(err.Error(), "disk is full") {
			t.Fatalf("got %v", err)
		}
		if err := d.Close(); (err != nil) != (leaveBytes == 0) {
			t.Fatalf("closing with %d bytes free: %v", leaveBytes, err)
		}
		if leaveBytes == 0 {
			_ = expectRefusal(t, dir, manual(), "disk is full")
		}
		undo()
		expect(t, open(t, dir, manual()), Range{}, modelOf(puts(0, 10, 5000)))
	}
}

func TestNoCompactionWithoutInodes(t *testing.T) {
	mount, o := mountTmpfs(t, "size=400m,nr_inodes=300"), manual()
	alarm := watchAlarm(&o)
	d := open(t, filepath.Join(mount, "data"), o)
	apply(t, d, puts(0, 1000, 100)...)
	taken := 0
	leave := func(inodes int64) {
		free, err := statFilesystem(mount)
		check(t, err)
		for range free.inodes - inodes {
			taken++
			check(t, os.WriteFile(filepath.Join(mount, fmt.Sprint("filler", taken)), nil, 0o600))
		}
	}
	leave(floorInodes + 2)
	apply(t, d, dels(0, 500)...)
	if _, err := d.reclaimRound(); !errors.Is(err, errPostponed) || alarm() != "low on inodes" {
		t.Fatalf("got %v and alarm %q", err, alarm())
	}
	leave(0)
	if err := d.Apply(&Commit{Number: 3}); err == nil || !strings.Contains(err.Error(), "inodes") {
		t.Fatalf("got %v", err)
	}
	expect(t, d, Range{}, modelOf(puts(500, 1000, 100)))
}

func TestNoCompactionWithoutDescriptors(t *testing.T) {
	o := small()
	alarm := watchAlarm(&o)
	others := len(glob(t, "/proc/self/fd", "*"))
	d := open(t, t.TempDir(), o)
	apply(t, d, puts(0, 100, blockBytes)...)

	var limit syscall.Rlimit
	check(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	defer func() { check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }()
	check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: uint64(others + d.OpenFiles()), Max: limit.Max}))
	var hogs []*os.File
	for f, err := os.Open(os.DevNull); err == nil; f, err = os.Open(os.DevNull) {
		hogs = append(hogs, f)
	}
	apply(t, d, dels(1, 100)...)
	eventually(t, "the alarm is raised", func() bool { return alarm() == "low on file descriptors" })
	for _, f := range hogs {
		check(t, f.Close())
	}
	// What OpenFiles asks for is enough.
	eventually(t, "reclaim goes on", func() bool { return alarm() == "" && d.reclaim.rounds.Load() > 0 })
	expect(t, d, Range{}, modelOf(puts(0, 1, blockBytes)))
}

func TestReadOnlyDirectory(t *testing.T) {
	mount := mountTmpfs(t, "size=16m")
	used, unused := filepath.Join(mount, "used"), filepath.Join(mount, "unused")
	check(t, errors.Join(open(t, used, manual()).Close(), os.Mkdir(unused, 0o700)))
	check(t, syscall.Mount("", mount, "", syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))
	_ = expectRefusal(t, used, manual(), "cannot write to it: read-only file system")
	_ = expectRefusal(t, unused, manual(), "cannot write to it: read-only file system")
}

func TestOnlyActiveLogsHaveNoReadAhead(t *testing.T) {
	d := open(t, t.TempDir(), manual())
	apply(t, d, puts(0, 5, maxValueBytes)...)
	smaps, err := os.ReadFile("/proc/self/smaps")
	check(t, err)
	active := d.dir.active.Load()
	for _, path := range append(glob(t, d.dir.path, "*.vlog"), active.wal) {
		_, mapping, _ := strings.Cut(string(smaps), path+"\n")
		_, flags, found := strings.Cut(mapping, "VmFlags:")
		if !found {
			t.Skip("the kernel does not show the flags of a mapping")
		}
		flags, _, _ = strings.Cut(flags, "\n")
		if got := strings.Contains(flags, " rr"); got != (path == active.log || path == active.wal) {
			t.Errorf("%s has flags%s", path, flags)
		}
	}
}
