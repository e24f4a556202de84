package selector

import (
	"encoding/hex"
	"errors"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	tokenEnd    tokenKind = iota
	tokenSymbol           // an operator, a parenthesis or a comma
	tokenWord             // a keyword or a name
	tokenName             // in square brackets
	tokenValue
)

type token struct {
	kind   tokenKind
	text   string // as written
	value  Value  // of a literal, or the text of a name in brackets
	offset int
}

// is reports whether the token is a symbol, or a keyword in any letter case.
func (t token) is(text string) bool {
	return (t.kind == tokenSymbol || t.kind == tokenWord) && len(t.text) == len(text) && strings.EqualFold(t.text, text)
}

// shown returns the start of a piece of a selector, for an error.
func shown(text string) string {
	if text == "" {
		return "the end"
	}
	if characters := []rune(text); len(characters) > 24 {
		text = string(characters[:24]) + "..."
	}
	return strconv.Quote(text)
}

// symbols has the longer ones first.
var symbols = []string{"<>", "!=", "<=", ">=", "=", "<", ">", "+", "-", "*", "/", "%", "(", ")", ","}

// tokenize ends its result with a tokenEnd.
func tokenize(d dialect, text string) (tokens []token, err error) {
	for rest := text; ; {
		rest = strings.TrimLeft(rest, " \t\f\r\n")
		offset := len(text) - len(rest)
		t, err := firstToken(d, rest)
		if err != nil {
			return nil, errorAt(text, offset, "%v", err)
		}
		t.offset = offset
		tokens, rest = append(tokens, t), rest[len(t.text):]
		if t.kind == tokenEnd {
			return tokens, nil
		}
	}
}

func firstToken(d dialect, s string) (token, error) {
	c, size := utf8.DecodeRuneInString(s)
	switch {
	case s == "":
		return token{}, nil
	case c == '\'' || c == '"':
		text, n := unquote(s, s[:1], s[:1])
		if n == 0 {
			return token{}, errors.New("the string is never closed")
		}
		return token{kind: tokenValue, text: s[:n], value: Text(text)}, nil
	case c == '[':
		name, n := unquote(s, "[", "]")
		if n == 0 {
			return token{}, errors.New("the name is never closed; write [[ and ]] for brackets within it")
		}
		return token{kind: tokenName, text: s[:n], value: Text(name)}, nil
	case isDigit(s[0]) || (c == '.' && len(s) > 1 && isDigit(s[1])):
		text := s[:numberLength(s)]
		v, ok := sqlNumber(d, text)
		if !ok {
			return token{}, errors.New(shown(text) + " is not a number that fits 64 bits")
		}
		return token{kind: tokenValue, text: text, value: v}, nil
	case startsName(c):
		rest := strings.TrimLeftFunc(s, func(c rune) bool { return startsName(c) || unicode.IsDigit(c) || unicode.IsMark(c) || c == '.' })
		return token{kind: tokenWord, text: s[:len(s)-len(rest)]}, nil
	}
	for _, symbol := range symbols {
		if strings.HasPrefix(s, symbol) {
			return token{kind: tokenSymbol, text: symbol}, nil
		}
	}
	return token{}, errors.New("unexpected character " + strconv.QuoteToASCII(s[:size]))
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isWordByte(c byte) bool { return isDigit(c) || c == '_' || ('a' <= c|0x20 && c|0x20 <= 'z') }

func startsName(c rune) bool { return unicode.IsLetter(c) || c == '_' || c == '$' }

// unquote reads the text between two delimiters, in which either is written twice. It
// returns how much of s that took, or 0 if there is no end.
func unquote(s, opening, closing string) (text string, length int) {
	var b strings.Builder
	for i := 1; i < len(s); i++ {
		c := s[i : i+1]
		switch {
		case c != opening && c != closing:
		case strings.HasPrefix(s[i+1:], c):
			i++
		case c == closing:
			return b.String(), i + 1
		default:
			return "", 0
		}
		b.WriteString(c)
	}
	return "", 0
}

func isHex(s string) bool { return strings.HasPrefix(s, "0x") || strings.HasPrefix(s, "0X") }

// numberLength includes any letters that follow the digits, so that 12ab is one fault.
func numberLength(s string) (n int) {
	for ; n < len(s); n++ {
		exponentSign := n > 0 && (s[n] == '+' || s[n] == '-') && s[n-1]|0x20 == 'e' && !isHex(s)
		if !isWordByte(s[n]) && s[n] != '.' && !exponentSign {
			break
		}
	}
	return n
}

// sqlNumber reads Java's literals for JMS. In RabbitMQ's filters a leading zero means
// nothing, and 0x starts a binary.
func sqlNumber(d dialect, text string) (Value, bool) {
	if d == sqlFilter && isHex(text) {
		b, err := hex.DecodeString(text[2:])
		return Text(string(b)), err == nil && len(b) > 0
	}
	if d == sqlFilter {
		return decimal(text)
	}
	digits, suffix := text[:len(text)-1], text[len(text)-1]|0x20
	if !isHex(text) && (suffix == 'f' || suffix == 'd') {
		size := 64
		if suffix == 'f' {
			size = 32
		}
		f, err := strconv.ParseFloat(digits, size)
		return Float(f), err == nil && !strings.Contains(digits, "_")
	}
	if suffix != 'l' {
		digits = text
	}
	if suffix != 'l' && !isHex(text) && strings.ContainsAny(text, ".eE") {
		return decimal(text)
	}
	n, err := strconv.ParseUint(digits, 0, 64)
	return Uint(n), err == nil
}

func decimal(text string) (Value, bool) {
	if !strings.ContainsAny(text, ".eE") {
		n, err := strconv.ParseUint(text, 10, 64)
		return Uint(n), err == nil
	}
	f, err := strconv.ParseFloat(text, 64)
	return Float(f), err == nil && !strings.ContainsAny(text, "_xX")
}
