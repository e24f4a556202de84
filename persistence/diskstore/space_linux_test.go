package diskstore

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/settmq/settmq/persistence"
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
	t.Parallel()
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
	if u, err := d.Usage(); err != nil || d.Room() > 4<<20 || d.Room() < -8<<20 || alarm() != "low on disk space" {
		t.Fatalf("alarm %q at %+v: %v", alarm(), u, err)
	}
	for range inFlightBytes / (32 * blockBytes) {
		write()
	}
	apply(t, d, dels(1, n)...)
	eventually(t, "the alarm clears", func() bool { return alarm() == "" })
	expect(t, d, persistence.Range{}, model{name(0): block})
}

func fill(t *testing.T, dir string, leaveBytes int64) (undo func()) {
	t.Helper()
	f, err := os.CreateTemp(dir, "filler")
	check(t, err)
	for err = syscall.ENOSPC; errors.Is(err, syscall.ENOSPC); { // the store took some meanwhile
		free, statErr := statFilesystem(dir)
		check(t, statErr)
		if err = nil; free.bytes > leaveBytes {
			err = syscall.Fallocate(int(f.Fd()), 0, 0, free.bytes-leaveBytes)
		}
	}
	check(t, errors.Join(err, f.Close()))
	return func() { check(t, os.Remove(f.Name())) }
}

// leave fills the disk until the store has so much free, its ballast included.
func leave(t *testing.T, d *Disk, bytes int64) (undo func()) {
	t.Helper()
	d.space.diskMu.Lock()
	defer d.space.diskMu.Unlock()
	return fill(t, filepath.Dir(d.dir.path), bytes-d.space.ballast.bytes.Load())
}

func TestAlarmFollowsOtherUsersOfTheDisk(t *testing.T) {
	t.Parallel()
	mount, o := mountTmpfs(t, "size=64m"), small()
	o.FreeLimit = 48 << 20
	alarm := watchAlarm(&o)
	d := open(t, filepath.Join(mount, "data"), o)
	undoMost := leave(t, d, 49<<20)
	undoRest := leave(t, d, 47<<20)
	eventually(t, "the alarm is raised", func() bool { return alarm() != "" })
	undoRest()
	d.tendSpace()
	if alarm() == "" {
		t.Fatal("the alarm cleared just above the limit")
	}
	undoMost()
	eventually(t, "the alarm clears", func() bool { return alarm() == "" })
}

func TestRoomCountsWhatIsOnlyInTheLog(t *testing.T) {
	t.Parallel()
	mount, o := mountTmpfs(t, "size=64m"), manual()
	o.FreeLimit = 48 << 20
	alarm := watchAlarm(&o)
	d := open(t, filepath.Join(mount, "data"), o)
	leave(t, d, 48<<20+300_000)
	d.tendSpace()
	apply(t, d, puts(0, 2, 100_000)...)
	// The alarm is read first, since a measurement during the checkpoint counts a part twice.
	logged, early := d.Room(), alarm()
	check(t, d.checkpointAll())
	if early != "" || logged > 100_000 || max(logged-d.Room(), d.Room()-logged) > 30_000 {
		t.Fatalf("room for %d bytes, then for %d in Badger; the alarm was %q", logged, d.Room(), early)
	}
	apply(t, d, puts(2, 4, 100_000)...)
	if alarm() != "low on disk space" || d.Room() > 0 {
		t.Fatalf("the alarm is %q, with room for %d bytes", alarm(), d.Room())
	}
}

// drain deletes some keys, a few in each commit.
func drain(t *testing.T, d *Disk, from, to, step int) {
	t.Helper()
	for n := from; n < to; n += step {
		apply(t, d, dels(n, min(to, n+step))...)
	}
}

func TestDiskFilledByAnotherProgramIsDrained(t *testing.T) {
	t.Parallel()
	for what, shape := range map[string]struct{ count, size int }{"value logs": {800, blockBytes}, "tables": {100_000, 220}} {
		t.Run(what, func(t *testing.T) {
			t.Parallel()
			mount, o := mountTmpfs(t, "size=128m"), small()
			o.FreeLimit = 1
			dir := filepath.Join(mount, "data")
			d := open(t, dir, o)
			for n := 0; n < shape.count; n += shape.count / 100 {
				apply(t, d, puts(n, n+shape.count/100, shape.size)...)
			}
			check(t, d.Close())
			fill(t, mount, 0)
			d = open(t, dir, o)
			full := usedBytes(t, d)
			drain(t, d, 1, shape.count/2, shape.count/200)
			eventually(t, "half a drain gives space back", func() bool { return usedBytes(t, d) < full*7/8 })
			drain(t, d, shape.count/2, shape.count, shape.count/200)
			eventually(t, "space comes back", func() bool { return usedBytes(t, d) < 4<<20 })
			expect(t, d, persistence.Range{}, modelOf(puts(0, 1, shape.size)))
		})
	}
}

// Every value log is 60% garbage, and the one being written has most.
func TestInterleavedGarbageIsCollectedOnAFullDisk(t *testing.T) {
	t.Parallel()
	mount, o := mountTmpfs(t, "size=128m"), small()
	d := open(t, filepath.Join(mount, "data"), o)
	want := model{}
	var purged []persistence.Write
	for n := range 600 {
		w := puts(n, n+1, blockBytes)
		apply(t, d, w...)
		if n%5 < 3 || n > 580 {
			purged = append(purged, del(name(n)))
		} else {
			want.apply(persistence.Replicated, w)
		}
	}
	check(t, d.checkpointAll())
	d.tendSpace()
	fill(t, mount, 0)
	apply(t, d, purged...)
	eventually(t, "space comes back", func() bool { return usedBytes(t, d) < int64(len(want))*blockBytes+4<<20 })
	expect(t, d, persistence.Range{}, want)
}

func TestNewDataFailsOnAFullDiskAndHarmsNothing(t *testing.T) {
	t.Parallel()
	mount := mountTmpfs(t, "size=16m")
	dir := filepath.Join(mount, "data")
	d := open(t, dir, small())
	apply(t, d, puts(0, 10, 5000)...)
	fill(t, mount, 0)
	if err := d.Apply(&persistence.Commit{Number: 2, Writes: puts(10, 18, persistence.MaxValueBytes)}); !errors.Is(err, errDiskFull) {
		t.Fatalf("got %v", err)
	}
	check(t, d.Close())
	expect(t, open(t, dir, manual()), persistence.Range{}, modelOf(puts(0, 10, 5000)))
}

func TestABatchWaitsForSpaceThatIsTakenBetweenItsParts(t *testing.T) {
	t.Parallel()
	mount, o := mountTmpfs(t, "size=64m"), small()
	var undo func()
	waited := false
	o.Logger = zerolog.New(io.Discard).Hook(zerolog.HookFunc(func(_ *zerolog.Event, _ zerolog.Level, message string) {
		if message == "commits are waiting" {
			waited = true
			undo()
		}
	}))
	d := open(t, filepath.Join(mount, "data"), o)
	d.options.afterPart = func() error {
		d.space.diskMu.Lock()
		defer d.space.diskMu.Unlock()
		if undo == nil {
			check(t, d.space.ballast.resize(0))
			undo = fill(t, mount, 0)
		}
		return nil
	}
	writes := puts(0, 8, persistence.MaxValueBytes)
	apply(t, d, writes...)
	if !waited {
		t.Error("the batch found room on a full disk")
	}
	expect(t, d, persistence.Range{}, modelOf(writes))
}

func TestALogMadeOnAFullDiskGrowsLater(t *testing.T) {
	t.Parallel()
	mount, o := mountTmpfs(t, "size=128m"), small()
	o.FreeLimit = 1
	undo := fill(t, mount, 3<<20)
	d := open(t, filepath.Join(mount, "data"), o)
	made, n := fileBytes(d.dir.join(logName)), 0
	undo()
	eventually(t, "the log has grown", func() bool {
		apply(t, d, puts(n, n+1, 1000)...)
		n++
		return fileBytes(d.dir.join(logName)) > made
	})
	apply(t, d, puts(n, n+1, 1000)...)
	expect(t, open(t, crashCopy(t, d), manual()), persistence.Range{}, modelOf(puts(0, n+1, 1000)))
}

func TestCommitsGoOnWithoutInodes(t *testing.T) {
	t.Parallel()
	mount, o := mountTmpfs(t, "size=400m,nr_inodes=300"), manual()
	alarm := watchAlarm(&o)
	d := open(t, filepath.Join(mount, "data"), o)
	apply(t, d, puts(0, 1000, 100)...)
	free, err := statFilesystem(mount)
	check(t, err)
	for i := range free.inodes {
		check(t, os.WriteFile(filepath.Join(mount, fmt.Sprint("filler", i)), nil, 0o600))
	}
	apply(t, d, dels(0, 500)...)
	d.tendSpace()
	if !d.postponed(d.checkpointAll()) || alarm() != "low on inodes" {
		t.Fatalf("a checkpoint was not postponed, or the alarm is %q", alarm())
	}
	expect(t, d, persistence.Range{}, modelOf(puts(500, 1000, 100)))
}

// This test lowers a limit of the whole process, so it runs alone.
func TestReclaimWaitsForDescriptors(t *testing.T) {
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
	eventually(t, "reclaim goes on", func() bool { return alarm() == "" && usedBytes(t, d) < 4<<20 })
	expect(t, d, persistence.Range{}, modelOf(puts(0, 1, blockBytes)))
}

func TestReadOnlyDirectory(t *testing.T) {
	t.Parallel()
	mount := mountTmpfs(t, "size=16m")
	used, unused := filepath.Join(mount, "used"), filepath.Join(mount, "unused")
	check(t, errors.Join(open(t, used, manual()).Close(), os.Mkdir(unused, 0o700)))
	check(t, syscall.Mount("", mount, "", syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))
	_ = expectRefusal(t, used, manual(), "cannot write to it: read-only file system")
	_ = expectRefusal(t, unused, manual(), "cannot write to it: read-only file system")
}

// Docker Desktop's shared folders prefer transfers of 1 MiB, and count in 4 KiB.
func TestFreeSpaceIsCountedInFragments(t *testing.T) {
	f := filesystemOf(&syscall.Statfs_t{Bsize: 1 << 20, Frsize: 4096, Blocks: 1000, Bavail: 10})
	if f.bytes != 10*4096 || f.totalBytes != 1000*4096 {
		t.Fatalf("got %+v", f)
	}
}

func TestOnlyFilesBeingWrittenHaveNoReadAhead(t *testing.T) {
	t.Parallel()
	d := open(t, t.TempDir(), manual())
	apply(t, d, puts(0, 5, 1<<20)...)
	smaps, err := os.ReadFile("/proc/self/smaps")
	check(t, err)
	wal, log := d.dir.walPath(d.writing.wal), d.dir.valueLogPath(d.writing.valueLog)
	for _, path := range append(glob(t, d.dir.path, "*.vlog"), wal) {
		_, mapping, _ := strings.Cut(string(smaps), path+"\n")
		_, flags, found := strings.Cut(mapping, "VmFlags:")
		if !found {
			t.Skip("the kernel does not show the flags of a mapping")
		}
		flags, _, _ = strings.Cut(flags, "\n")
		if got := strings.Contains(flags, " rr"); got != (path == log || path == wal) {
			t.Errorf("%s has flags%s", path, flags)
		}
	}
}

func TestAMemberWaitsOutAFullDisk(t *testing.T) {
	t.Parallel()
	mount, o := mountTmpfs(t, "size=64m"), small()
	o.tick = 100 * time.Microsecond
	d := open(t, filepath.Join(mount, "data"), o)
	d.WaitForRoomUntil(t.Context().Done())
	undo, large := leave(t, d, 4<<20), puts(0, 100, 100_000)
	applied := make(chan error)
	go func() { applied <- d.Apply(&persistence.Commit{Number: 1, Writes: large}) }()
	select {
	case err := <-applied:
		t.Fatalf("on a full disk, Apply returned %v", err)
	case <-time.After(1500 * time.Millisecond): // past fullDiskTicks
	}
	undo()
	check(t, <-applied)
	expect(t, d, persistence.Range{}, modelOf(large))
}
