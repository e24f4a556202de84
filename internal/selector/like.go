package selector

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// pattern is the pattern of a LIKE, cut at each %. The first part has to match at the
// start and the last at the end. Taking the leftmost match of each part between them is
// never wrong, so nothing is tried twice and a match is linear in the text.
type pattern struct {
	first, last []rune
	middle      []part
	open        bool // it has a %; otherwise first is all of it
}

const (
	// anyCharacter stands for _ in a part.
	anyCharacter rune = -1
	// maxWildPart is the longest part between two % that may have a _: a bit for each.
	maxWildPart = 64
	// shortPart is the longest text for which strings.Index is linear on any input.
	shortPart = 32
)

// part is text that is searched for, in one of three ways.
type part struct {
	text     string
	fallback []int32   // for a long text: Knuth, Morris and Pratt's table
	wild     *wildPart // for one with a _
}

// wildPart is the shift-and automaton of a part. Bit i of a mask says that a character
// may stand at position i.
type wildPart struct {
	ascii  [utf8.RuneSelf]uint8 // indexes masks
	others []rune               // sorted; their masks follow the first
	masks  []uint64             // the first is for characters that the part does not name
	end    uint64
}

// newPattern takes an escape of one character, or "" for none.
func newPattern(text, escape string) (*pattern, error) {
	if !utf8.ValidString(text) {
		return nil, errors.New("the pattern is not valid UTF-8")
	}
	parts, escaped := [][]rune{nil}, false
	for _, c := range text {
		switch {
		case escaped:
			escaped = false
		case string(c) == escape:
			escaped = true
			continue
		case c == '%':
			parts = append(parts, nil)
			continue
		case c == '_':
			c = anyCharacter
		}
		parts[len(parts)-1] = append(parts[len(parts)-1], c)
	}
	if escaped {
		return nil, errors.New("the pattern ends with its escape character")
	}
	p := &pattern{first: parts[0], open: len(parts) > 1}
	if !p.open {
		return p, nil
	}
	p.last = parts[len(parts)-1]
	for _, characters := range parts[1 : len(parts)-1] {
		switch wild := slices.Contains(characters, anyCharacter); {
		case wild && len(characters) > maxWildPart:
			return nil, fmt.Errorf("the text between two %% may have at most %d characters if one of them is _", maxWildPart)
		case wild:
			p.middle = append(p.middle, part{wild: newWildPart(characters)})
		case len(characters) > 0:
			p.middle = append(p.middle, newTextPart(string(characters)))
		}
	}
	return p, nil
}

func (p *pattern) size() int64 {
	if p == nil {
		return 0
	}
	n := 96 + 8*(len(p.first)+len(p.last))
	for _, part := range p.middle {
		n += 96 + len(part.text) + 4*len(part.fallback)
		if part.wild != nil {
			n += 192 + 24*len(part.wild.masks)
		}
	}
	return int64(n)
}

// matches takes each byte of s that is not UTF-8 for one character.
func (p *pattern) matches(s string) bool {
	for _, want := range p.first {
		c, size := utf8.DecodeRuneInString(s)
		if !fits(want, c, size) {
			return false
		}
		s = s[size:]
	}
	if !p.open {
		return s == ""
	}
	for _, want := range slices.Backward(p.last) {
		c, size := utf8.DecodeLastRuneInString(s)
		if !fits(want, c, size) {
			return false
		}
		s = s[:len(s)-size]
	}
	for i := range p.middle {
		end := p.middle[i].find(s)
		if end < 0 {
			return false
		}
		s = s[end:]
	}
	return true
}

func fits(want, c rune, size int) bool {
	return size > 0 && (want == anyCharacter || (want == c && size == utf8.RuneLen(c)))
}

func newTextPart(text string) part {
	p := part{text: text}
	if len(text) > shortPart {
		p.fallback = make([]int32, len(text))
		for i := 1; i < len(text); i++ {
			p.fallback[i] = p.extend(p.fallback[i-1], text[i])
		}
	}
	return p
}

// extend returns how much of the text is matched once c follows that many bytes of it.
func (p *part) extend(matched int32, c byte) int32 {
	for matched > 0 && p.text[matched] != c {
		matched = p.fallback[matched-1]
	}
	if p.text[matched] == c {
		matched++
	}
	return matched
}

// find returns where the leftmost match in s ends, or -1.
func (p *part) find(s string) int {
	switch {
	case p.wild != nil:
		return p.wild.find(s)
	case p.fallback == nil:
		if i := strings.Index(s, p.text); i >= 0 {
			return i + len(p.text)
		}
		return -1
	}
	var matched int32
	for i := range len(s) {
		matched = p.extend(matched, s[i])
		if int(matched) == len(p.text) {
			return i + 1
		}
	}
	return -1
}

func newWildPart(characters []rune) *wildPart {
	maskOf := func(c rune) (mask uint64) {
		for i, want := range characters {
			if want == c || want == anyCharacter {
				mask |= 1 << i
			}
		}
		return mask
	}
	w := &wildPart{masks: []uint64{maskOf(anyCharacter)}, end: 1 << (len(characters) - 1)}
	named := slices.Compact(slices.Sorted(slices.Values(characters)))[1:] // less anyCharacter
	ascii, _ := slices.BinarySearch(named, utf8.RuneSelf)
	w.others = named[ascii:]
	for _, c := range w.others {
		w.masks = append(w.masks, maskOf(c))
	}
	for _, c := range named[:ascii] {
		w.ascii[c], w.masks = uint8(len(w.masks)), append(w.masks, maskOf(c))
	}
	return w
}

func (w *wildPart) find(s string) int {
	var state uint64
	for at := 0; at < len(s); {
		index, size := 0, 1
		if c := rune(s[at]); c < utf8.RuneSelf {
			index = int(w.ascii[c])
		} else {
			c, size = utf8.DecodeRuneInString(s[at:])
			if i, named := slices.BinarySearch(w.others, c); named && size > 1 {
				index = i + 1
			}
		}
		at += size
		state = (state<<1 | 1) & w.masks[index]
		if state&w.end != 0 {
			return at
		}
	}
	return -1
}
