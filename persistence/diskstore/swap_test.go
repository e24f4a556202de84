package diskstore

import (
	"testing"

	"github.com/settmq/settmq/persistence"
)

func TestSwapAndSkip(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for name, s := range map[string]persistence.Store{"memory": persistence.NewMemory(), "disk": open(t, dir, manual())} {
		t.Run(name, func(t *testing.T) {
			apply(t, s, put("old", []byte("1")), persistence.Write{Space: persistence.Local, Key: []byte("own"), Value: []byte("2")})
			apply(t, s, persistence.Write{Space: persistence.Spare, Key: []byte("new"), Value: []byte("3")})
			expect(t, s, persistence.Range{Space: persistence.Replicated}, modelOf([]persistence.Write{put("old", []byte("1"))}))

			if s.Apply(&persistence.Commit{Number: 1, Skip: 1<<64 - 2}) == nil {
				t.Fatal("a skip that wraps around took the store backwards")
			}
			last := persistence.Write{Space: persistence.Spare, Key: []byte("last"), Value: []byte("4")}
			check(t, s.Apply(&persistence.Commit{Number: 10, Skip: 7, Swap: true, Writes: []persistence.Write{last}}))
			if d, ok := s.(*Disk); ok {
				s = open(t, crashCopy(t, d), manual())
			}
			if s.Last() != 10 {
				t.Fatalf("Last is %d, want 10", s.Last())
			}
			expect(t, s, persistence.Range{Space: persistence.Replicated}, modelOf([]persistence.Write{put("new", []byte("3")), put("last", []byte("4"))}))
			expect(t, s, persistence.Range{Space: persistence.Spare}, modelOf([]persistence.Write{put("old", []byte("1"))}))
			expect(t, s, persistence.Range{Space: persistence.Local}, modelOf([]persistence.Write{put("own", []byte("2"))}))
		})
	}
}
