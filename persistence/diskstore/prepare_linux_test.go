package diskstore

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestPreparingPagesChangesNoByteWhateverTheOffsets(t *testing.T) {
	const size = 8 << 20
	path := filepath.Join(t.TempDir(), "000001.vlog")
	f, err := os.Create(path)
	check(t, err)
	defer func() { check(t, f.Close()) }()
	check(t, f.Truncate(size))
	mapped, err := unix.Mmap(int(f.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	check(t, err)
	defer func() { check(t, unix.Munmap(mapped)) }()
	check(t, unix.Madvise(mapped, unix.MADV_RANDOM))

	random, want := rand.New(rand.NewPCG(1, 2)), []byte(nil)
	for len(want) < size/2 {
		value, guess := noise(len(want), 1+random.IntN(300<<10)), len(want)
		if random.IntN(2) == 0 {
			guess = random.IntN(len(want) + 100<<10)
		}
		preparePages(path, int64(guess), int64(guess+len(value)))
		copy(mapped[len(want):], value)
		want = append(want, value...)
	}
	if got := mapped[:len(want)]; !bytes.Equal(got, want) {
		t.Fatal("bytes that were written through the mapping have changed")
	}
}
