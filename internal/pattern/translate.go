package pattern

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// The members of PCRE's classes \h and \v, and of their complements.
var spaceClasses = map[byte]string{
	'h': `\t\x20\xA0`, 'H': `\x00-\x08\n-\x1F!-\x9F\xA1-\x{10FFFF}`,
	'v': `\n-\r\x85`, 'V': `\x00-\t\x0E-\x84\x86-\x{10FFFF}`,
}

// posixClasses are spelt out, since the backtracking engine gets some wrong.
var posixClasses = map[string]string{"[:digit:]": `0-9`, "[:space:]": `\t-\r\x20`}

var (
	quantifier     = regexp.MustCompile(`^(?:[*+?]|\{\d+(?:,\d*)?\})`)
	posixClass     = regexp.MustCompile(`^\[:\^?[a-z]+:\]`)
	comment        = regexp.MustCompile(`^\(\?#[^)]*\)`)
	namedGroup     = regexp.MustCompile(`^\(\?(?:P?<(\w+)>|'(\w+)')`)
	options        = regexp.MustCompile(`^\(\?([a-zA-Z]*)(?:-([a-zA-Z]*))?([:)])`)
	otherGroup     = regexp.MustCompile(`^\(\?(?:<?[=!]|>|\(\w+\)|)`)
	reference      = regexp.MustCompile(`^(?:\\g(-?\d+)|\\[gk]\{(-?\w+)\}|\\k<(\w+)>|\\k'(\w+)'|\(\?P=(\w+)\))`)
	codedCharacter = regexp.MustCompile(`^\\(?:x\{([[:xdigit:]]+)\}|x([[:xdigit:]]{1,2})|o\{([0-7]+)\}|(0[0-7]{0,2}))`)
	longEscape     = regexp.MustCompile(`^\\(?:[pP]\{[^}]*\}|[pPc].|\d+|u[[:xdigit:]]{4}|.)`)
)

// translator rewrites what PCRE has, and one of the two engines lacks or reads
// otherwise, into what both read alike. It copies what it does not know, and
// leaves every refusal to the engines.
type translator struct {
	rest string
	out  []byte
	atom int // where in out the last thing begins that a quantifier may follow

	open     []group
	captures []string // the name, or "", of each capturing group so far
	extended bool     // white space and comments do not count
}

type group struct {
	start    int
	extended bool // outside it
}

func translate(source string) string {
	// Names are matched as UTF-8 anyway.
	t := translator{rest: strings.TrimPrefix(source, "(*UTF8)")}
	for t.rest != "" {
		t.next()
	}
	return string(t.out)
}

// take consumes a match, and returns it with its groups, or nil.
func (t *translator) take(re *regexp.Regexp) []string {
	match := re.FindStringSubmatch(t.rest)
	if match != nil {
		t.rest = t.rest[len(match[0]):]
	}
	return match
}

func (t *translator) skip(prefix string) (found bool) {
	t.rest, found = strings.CutPrefix(t.rest, prefix)
	return found
}

func (t *translator) character() string {
	_, size := utf8.DecodeRuneInString(t.rest)
	c := t.rest[:size]
	t.rest = t.rest[size:]
	return c
}

func (t *translator) writeAtom(text string) {
	t.atom = len(t.out)
	t.out = append(t.out, text...)
}

func (t *translator) next() {
	if t.skip(`\E`) || t.take(comment) != nil {
		return
	}
	if m := t.take(quantifier); m != nil {
		t.out = append(t.out, m[0]...)
		if t.skip("+") { // possessive
			t.out = append(slices.Insert(t.out, t.atom, []byte("(?>")...), ')')
		}
		return
	}
	if m := t.take(reference); m != nil {
		t.writeAtom(t.backReference(strings.Join(m[1:], "")))
		return
	}
	switch c := t.rest[0]; {
	case t.skip(`\Q`):
		for _, literal := range t.quoted() {
			t.writeAtom(literal)
		}
	case t.extended && strings.IndexByte(" \t\n\v\f\r", c) >= 0:
		t.character()
	case t.extended && c == '#':
		_, t.rest, _ = strings.Cut(t.rest, "\n")
	case t.skip("[[:<:]]"):
		t.writeAtom(`\b(?=\w)`)
	case t.skip("[[:>:]]"):
		t.writeAtom(`\b(?<=\w)`)
	case t.skip("["):
		t.writeAtom(t.class())
	case c == '\\':
		t.writeAtom(t.escape(false))
	case c == '(':
		t.openGroup()
	case c == ')' && len(t.open) > 0:
		g := t.open[len(t.open)-1]
		t.open, t.atom, t.extended = t.open[:len(t.open)-1], g.start, g.extended
		t.out = append(t.out, t.character()...)
	default:
		t.writeAtom(t.character())
	}
}

// quoted returns the characters up to \E, or the end, each as a literal.
func (t *translator) quoted() (literals []string) {
	var text string
	text, t.rest, _ = strings.Cut(t.rest, `\E`)
	for _, r := range text {
		literals = append(literals, literal(r))
	}
	return literals
}

func literal(r rune) string { return fmt.Sprintf(`\x{%X}`, r) }

// openGroup drops a group's name. The backtracking engine would number the named
// groups after the others.
func (t *translator) openGroup() {
	g, text := group{len(t.out), t.extended}, "("
	if m := t.take(namedGroup); m != nil {
		t.captures = append(t.captures, m[1]+m[2])
	} else if m := t.take(options); m != nil {
		t.extended = (t.extended || strings.Contains(m[1], "x")) && !strings.Contains(m[2], "x")
		flags := strings.TrimSuffix(strings.ReplaceAll(m[1]+"-"+m[2], "x", ""), "-")
		if m[3] == ")" {
			if flags != "" {
				t.writeAtom("(?" + flags + ")")
			}
			return
		}
		text = "(?" + flags + ":"
	} else if m := t.take(otherGroup); m != nil {
		text = m[0]
		if name, condition := strings.CutPrefix(text, "(?("); condition {
			text = "(?(" + t.groupNumber(strings.TrimSuffix(name, ")")) + ")"
		}
	} else {
		t.character()
		t.captures = append(t.captures, "")
	}
	t.open = append(t.open, g)
	t.writeAtom(text)
}

// groupNumber takes a group's name, its number, or a negative one that counts back.
func (t *translator) groupNumber(group string) string {
	if n, err := strconv.Atoi(group); err == nil && n < 0 {
		n += len(t.captures) + 1
		if n > 0 {
			return strconv.Itoa(n)
		}
	}
	if i := slices.Index(t.captures, group); i >= 0 {
		return strconv.Itoa(i + 1)
	}
	return group
}

func (t *translator) backReference(group string) string { return `\k<` + t.groupNumber(group) + ">" }

// class follows an opening bracket. It escapes any other, where the backtracking
// engine would see a class to subtract.
func (t *translator) class() string {
	var b strings.Builder
	b.WriteString("[")
	if t.skip("^") {
		b.WriteString("^")
	}
	for start := b.Len(); t.rest != ""; {
		if m := t.take(posixClass); m != nil {
			if members, ok := posixClasses[m[0]]; ok {
				m[0] = members
			}
			b.WriteString(m[0])
			continue
		}
		switch c := t.rest[0]; {
		case b.Len() > start && t.skip("]"):
			return b.String() + "]"
		case t.skip(`\E`):
		case t.skip(`\Q`):
			b.WriteString(strings.Join(t.quoted(), ""))
		case c == '\\':
			b.WriteString(t.escape(true))
		case c == '[' || c == ']':
			b.WriteString(`\` + t.character())
		default:
			b.WriteString(t.character())
		}
	}
	return b.String()
}

func (t *translator) escape(inClass bool) string {
	if m := t.take(codedCharacter); m != nil {
		digits, base := m[1]+m[2], 16
		if digits == "" {
			digits, base = m[3]+m[4], 8
		}
		if code, err := strconv.ParseInt(digits, base, 32); err == nil {
			return literal(rune(code))
		}
		return m[0]
	}
	m := t.take(longEscape)
	if m == nil { // before a line feed, or at the end
		return t.character() + t.character()
	}
	switch c := m[0][1]; {
	case spaceClasses[c] != "" && inClass:
		return spaceClasses[c]
	case spaceClasses[c] != "":
		return "[" + spaceClasses[c] + "]"
	case c == '<' || c == '\'' || c >= utf8.RuneSelf:
		r, _ := utf8.DecodeRuneInString(m[0][1:])
		return literal(r)
	case inClass:
	case c == 'g': // a call of a group, which must be refused and not read as a letter
		return `\k<>`
	case c == 'R':
		return `(?:\r\n|[` + spaceClasses['v'] + `])`
	case c == 'N':
		return `[^\n]`
	case c == 'C' || c == 'X':
		return `(?s:.)`
	case c == 'K': // it moves only where the match is said to begin
		return `(?:)`
	}
	return m[0]
}
