package diskstore

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/settmq/settmq/persistence"
)

func TestCrashBetweenParts(t *testing.T) {
	t.Parallel()
	before := slices.Concat(puts(0, 1000, 20), puts(5000, 5004, 300_000))
	staged := slices.Concat(dels(0, 500), puts(500, 1500, 30), puts(5002, 5008, 290_000), puts(0, 10, 40), dels(5000, 5001))

	var d *Disk
	var crashes []string
	o := manual()
	d = open(t, t.TempDir(), o)
	apply(t, d, before...)
	d.options.afterPart = func() error {
		expect(t, d, persistence.Range{}, modelOf(before))
		crashes = append(crashes, copyFiles(t, d.dir.path))
		return nil
	}
	apply(t, d, staged...)
	if len(crashes) < 2 {
		t.Fatalf("only %d parts came before the last", len(crashes))
	}
	expect(t, open(t, crashCopy(t, d), o), persistence.Range{}, modelOf(before, staged))

	for _, dir := range crashes {
		d := open(t, dir, o)
		if d.Last() != 1 {
			t.Fatalf("Last is %d", d.Last())
		}
		for range 20 { // these would uncover the parts, had they only been hidden
			apply(t, d)
			round(t, d)
		}
		expect(t, d, persistence.Range{}, modelOf(before))
		expectExactCounts(t, d)
		check(t, d.Close())
	}
}

func TestFailureStopsLaterCommits(t *testing.T) {
	t.Parallel()
	dir, o := t.TempDir(), manual()
	broken := errors.New("broken")
	o.afterPart = func() error { return broken }
	d := open(t, dir, o)
	for _, writes := range [][]persistence.Write{puts(0, 5000, 10), nil} {
		if err := d.Apply(&persistence.Commit{Number: 1, Writes: writes}); !errors.Is(err, broken) {
			t.Fatalf("got %v", err)
		}
	}
	expect(t, d, persistence.Range{}, nil)
	check(t, d.Close())
	expect(t, open(t, dir, manual()), persistence.Range{}, nil)
}

func TestLoggedErrorFailsCommit(t *testing.T) {
	t.Parallel()
	d := open(t, t.TempDir(), manual())
	d.options.afterPart = func() error {
		d.db.Opts().Logger.Errorf("Error while curlf sync: %v\n", "input/output error")
		return nil
	}
	if err := d.Apply(&persistence.Commit{Number: 1, Writes: puts(0, 5000, 10)}); err == nil || !strings.Contains(err.Error(), "input/output error") || d.Last() != 0 {
		t.Fatalf("got %v, and Last is %d", err, d.Last())
	}
}

// A directory in the way of a table makes the flush fail, which Badger only logs.
func TestFailedFlushStopsTheStore(t *testing.T) {
	t.Parallel()
	d := open(t, t.TempDir(), manual())
	check(t, os.Mkdir(d.dir.tablePath(1), 0o700))
	err := d.Apply(&persistence.Commit{Number: 1, Writes: puts(0, 5000, 200)})
	if err == nil || !strings.Contains(err.Error(), tableName(1)) || d.failed() == nil || d.Last() != 0 {
		t.Fatalf("got %v, and Last is %d", err, d.Last())
	}
}

// Badger lists a flushed table before the table's name is synced.
func TestWriteAheadLogOutlivesItsFlush(t *testing.T) {
	t.Parallel()
	d := open(t, t.TempDir(), manual())
	apply(t, d, puts(0, 100, 100)...)
	check(t, d.checkpointAll())
	wal := d.dir.walPath(d.writing.wal)
	unpin := d.pin()
	for i := 1; len(d.db.Tables()) == 0; i++ {
		apply(t, d, puts(100*i, 100*i+100, 100)...)
		check(t, d.checkpointAll())
	}
	want, err := contents(d, persistence.Range{})
	check(t, err)
	dir := crashCopy(t, d)
	unpin()
	if exists(wal) {
		t.Fatal("the write-ahead log stays for ever")
	}
	check(t, os.Remove(glob(t, dir, "*.sst")[0]))
	expect(t, open(t, dir, manual()), persistence.Range{}, want)
}

func TestReadOnlyChangesNothing(t *testing.T) {
	t.Parallel()
	d := open(t, t.TempDir(), manual())
	writes := slices.Concat(puts(0, 5000, 100), puts(5000, 5010, 5000))
	apply(t, d, writes...)
	apply(t, d, dels(0, 5)...)
	crashed := crashCopy(t, d)
	check(t, d.Close())
	for _, dir := range []string{crashed, d.dir.path} {
		before := fingerprint(t, dir)
		view := open(t, dir, Options{ReadOnly: true})
		expect(t, view, persistence.Range{}, modelOf(writes, dels(0, 5)))
		if view.Last() != 2 || view.Apply(&persistence.Commit{Number: 3}) == nil {
			t.Fatalf("Last is %d, or a commit was taken", view.Last())
		}
		check(t, view.Close())
		expectUnchanged(t, dir, before)
		if exists(view.shadow) {
			t.Fatal("the temporary directory is left")
		}
	}
}

func expectRefusal(t *testing.T, dir string, o Options, cause string) error {
	t.Helper()
	d, err := Open(dir, o)
	if err == nil {
		_ = d.Close()
		t.Fatalf("opened, want %q", cause)
	}
	if text := err.Error(); !strings.Contains(text, cause) || !strings.Contains(text, dir) || strings.Contains(text, "\n") {
		t.Fatalf("got %q, want one line with the directory and %q", text, cause)
	}
	return err
}

func TestUnusableDirectory(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "new", "nested")
	d := open(t, dir, manual())
	_ = expectRefusal(t, dir, manual(), "locked")
	apply(t, d, puts(0, 1, 1)...)
	check(t, d.Close())
	file := filepath.Join(dir, witnessName)
	_ = expectRefusal(t, file, manual(), "it is a file")
	_ = expectRefusal(t, filepath.Join(file, "below"), manual(), "cannot create")
	_ = expectRefusal(t, dir, Options{FreeLimit: -1}, "negative")
	expect(t, open(t, dir, manual()), persistence.Range{}, modelOf(puts(0, 1, 1)))
}

func TestUnknownFormatIsLeftUntouched(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	db, err := badger.Open(badger.DefaultOptions(dir).WithLogger(nil).WithExternalMagic(formatVersion + 1))
	check(t, err)
	check(t, db.Close())
	before := fingerprint(t, dir)
	_ = expectRefusal(t, dir, Options{AcceptLoss: true}, "format 3")
	expectUnchanged(t, dir, before)
}

func TestEmptyFilesOfACrashAreRemoved(t *testing.T) {
	t.Parallel()
	d := open(t, t.TempDir(), manual())
	writes := slices.Concat(puts(0, 3, 10), puts(3, 6, 10_000))
	apply(t, d, writes...)
	dir := crashCopy(t, d)
	for _, name := range []string{"00002.mem", "000002.vlog", "000009.sst", discardName, witnessName} {
		check(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	expect(t, open(t, dir, manual()), persistence.Range{}, modelOf(writes))
}

// killCommit is commit n of the process that is killed: it adds a group of keys
// and removes most of an older one. Some commits go in parts.
func killCommit(n int) []persistence.Write {
	const group, window = 1000, 12
	shape := func(n int) (count, size int) {
		switch n % 8 {
		case 0:
			return 900, 20 + n%16*30
		case 1:
			return 3, 400_000
		}
		return 4, 500 + n%8*5000
	}
	count, size := shape(n)
	writes := puts(n*group, n*group+count, size)
	if old := n - window; old > 0 {
		count, _ = shape(old)
		kept := 0
		if old%16 == 2 {
			kept = 1
		}
		writes = append(writes, dels(old*group+kept, old*group+count)...)
	}
	return writes
}

func TestKill(t *testing.T) {
	t.Parallel()
	const dirVariable = "SETTMQ_TEST_KILL_DIR"
	if dir := os.Getenv(dirVariable); dir != "" {
		d := open(t, dir, small())
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
			apply(t, d, killCommit(int(d.Last())+1)...)
			fmt.Println(d.Last())
		}
		return
	}
	rounds := 12
	if n, err := strconv.Atoi(os.Getenv("SETTMQ_TEST_KILLS")); err == nil {
		rounds = n
	}
	random := rand.New(rand.NewPCG(1, 2))
	dir, want, last := t.TempDir(), model{}, 0
	for range rounds {
		child := exec.Command(os.Args[0], "-test.run=^TestKill$")
		child.Env = append(os.Environ(), dirVariable+"="+dir)
		out, err := child.StdoutPipe()
		check(t, err)
		child.Stderr = child.Stdout
		check(t, child.Start())
		lines, confirmed := bufio.NewScanner(out), last
		read := func() bool {
			if !lines.Scan() {
				return false
			}
			n, err := strconv.Atoi(lines.Text())
			if err != nil {
				t.Errorf("child: %s", lines.Text())
			}
			confirmed = max(confirmed, n)
			return true
		}
		// One kill in four comes during start-up.
		for n := random.IntN(60) - 15; n > 0 && read(); n-- {
		}
		time.Sleep(time.Duration(random.IntN(20_000)) * time.Microsecond)
		check(t, child.Process.Kill())
		for read() {
		}
		_ = child.Wait() // reports the kill

		d := open(t, dir, manual())
		if int(d.Last()) < confirmed {
			t.Fatalf("commit %d was confirmed, but Last is %d", confirmed, d.Last())
		}
		for last < int(d.Last()) {
			last++
			want.apply(persistence.Replicated, killCommit(last))
		}
		expect(t, d, persistence.Range{}, want)
		if random.IntN(3) == 0 {
			round(t, d)
			expectExactCounts(t, d)
		}
		check(t, d.Close())
	}
}
