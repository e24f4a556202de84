package blocklog

import "encoding/binary"

const (
	keysPerWord                 = 4
	leastFiltered, mostFiltered = 256, 1 << 20 // keys in one part
)

// keyFilter knows of most keys that a listed set does not have them, which saves a read
// for each new message. It is a Bloom filter in parts that follow the list, and a part
// goes once its keys have. All filters together take a quarter of the budget for messages,
// at 2 bytes for a key. A nil *keyFilter rules nothing out.
type keyFilter struct {
	store *Store
	parts []filterPart // oldest first
}

type filterPart struct {
	words []uint64 // nil for keys that it knows nothing about
	keys  int      // that are still listed
	room  int
}

// place returns a key's word in a part of that many, and its bits. A key is a hash already.
func place(key Key, words int) (word int, bits uint64) {
	for _, b := range key[8:13] {
		bits |= 1 << (b % 64)
	}
	return int(uint64(binary.LittleEndian.Uint32(key[:])) * uint64(words) >> 32), bits
}

func (f *keyFilter) mayHave(key Key) bool {
	if f == nil {
		return true
	}
	for i := range f.parts {
		words := f.parts[i].words
		if words == nil {
			return true
		}
		if word, bits := place(key, len(words)); words[word]&bits == bits {
			return true
		}
	}
	return false
}

// add takes the key that is listed next, after so many others.
func (f *keyFilter) add(key Key, listed int) {
	if len(f.parts) == 0 || f.parts[len(f.parts)-1].room == 0 {
		p := filterPart{room: min(max(2*listed, leastFiltered), mostFiltered)}
		if bytes := int64(p.room / keysPerWord * 8); f.store.filters.Load()+bytes <= f.store.tuning.Budget/4 {
			f.store.filters.Add(bytes)
			p.words = make([]uint64, p.room/keysPerWord)
		}
		f.parts = append(f.parts, p)
	}
	p := &f.parts[len(f.parts)-1]
	p.keys, p.room = p.keys+1, p.room-1
	if p.words != nil {
		word, bits := place(key, len(p.words))
		p.words[word] |= bits
	}
}

// drop forgets the oldest n keys.
func (f *keyFilter) drop(n int) {
	for f != nil && len(f.parts) > 0 {
		p := &f.parts[0]
		if n < p.keys {
			p.keys -= n
			return
		}
		n -= p.keys
		f.store.filters.Add(-8 * int64(len(p.words)))
		*p, f.parts = filterPart{}, f.parts[1:]
	}
}
