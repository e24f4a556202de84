package release

import (
	"archive/zip"
	"bytes"
	"errors"
	"flag"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/settmq/settmq/internal/backup"
	"github.com/settmq/settmq/internal/node"
	"github.com/settmq/settmq/internal/tool/restore"
)

var keep = flag.Bool("keep", false, "save this version's directory, stopped and as if killed, and its backup in testdata, as a release must")

func TestDataOfEveryReleaseOpens(t *testing.T) {
	archives := must(filepath.Glob("testdata/*.zip"))
	if len(archives) == 0 {
		t.Fatal("testdata has no data directory")
	}
	for _, path := range archives {
		t.Run(filepath.Base(path), func(t *testing.T) {
			archive, dir := must(zip.OpenReader(path)), t.TempDir()
			check(os.CopyFS(dir, archive))
			check(archive.Close())
			checkRelease(start(t, dir), filepath.Base(path), strings.Contains(path, "killed"))
		})
	}
}

func TestBackupOfEveryReleaseIsRestored(t *testing.T) {
	backups := must(filepath.Glob("testdata/*.backup"))
	if len(backups) == 0 {
		t.Fatal("testdata has no backup")
	}
	for _, path := range backups {
		t.Run(filepath.Base(path), func(t *testing.T) {
			dir := t.TempDir()
			must(restore.Run(t.Context(), bytes.NewReader(must(os.ReadFile(path))), dir))
			checkRelease(start(t, dir), filepath.Base(path), true)
		})
	}
}

func TestDataOfThisVersionOpens(t *testing.T) {
	dir := t.TempDir()
	b := start(t, dir)
	writeFormat1(b)
	writeFormat2(b)
	if *keep {
		committer := b.Registry().Env.Committer
		check(committer.Flush())
		save("-killed.zip", zipOf(dir))
		save(".backup", func(w io.Writer) error { return backup.Write(t.Context(), w, committer.Store()) })
	}
	check(b.Node.Close())
	if *keep {
		save(".zip", zipOf(dir))
	}
	checkRelease(start(t, dir), node.Version, false)
}

func save(suffix string, write func(io.Writer) error) {
	// What a release has written is never written again.
	file := must(os.OpenFile("testdata/"+node.Version+suffix, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644))
	check(errors.Join(write(file), file.Close()))
}

func zipOf(dir string) func(io.Writer) error {
	return func(w io.Writer) error {
		archive := zip.NewWriter(w)
		return errors.Join(archive.AddFS(os.DirFS(dir)), archive.Close())
	}
}

// checkRelease holds for a directory of any age: what waits for a time is
// looked at only once that has surely passed.
func checkRelease(b *broker, release string, killed bool) {
	checkFormat1(b, killed)
	if !strings.HasPrefix(release, "0.1.") {
		checkFormat2(b)
	}
	equal(b, "damage", b.Registry().Damaged(), 0)
}
