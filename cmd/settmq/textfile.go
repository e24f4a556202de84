package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	encodings "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxTextFile bounds a file of settings, or one that holds a login.
const maxTextFile = 1 << 20

// decoded reads UTF-8, or whichever encoding a byte-order mark names.
func decoded(r io.Reader) io.Reader {
	return transform.NewReader(r, encodings.BOMOverride(transform.Nop))
}

// readTextFile leaves the path out of its errors, since callers name it.
func readTextFile(path string) (string, error) {
	var text []byte
	f, err := os.Open(path)
	if err == nil {
		text, err = io.ReadAll(io.LimitReader(decoded(f), maxTextFile+1))
		_ = f.Close() // it was only read
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	switch {
	case err != nil:
		return "", err
	case len(text) > maxTextFile:
		return "", fmt.Errorf("it is larger than %s", humanize.IBytes(maxTextFile))
	case !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0:
		return "", errors.New("it is not text in UTF-8; save it in that encoding")
	}
	return string(text), nil
}

// readLine returns the one line of a file that holds a name or a password.
func readLine(path string) (string, error) {
	text, err := readTextFile(path)
	if err != nil {
		return "", err
	}
	var lines []string
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\r' || r == '\n' }) {
		if strings.TrimSpace(line) != "" {
			lines = append(lines, line)
		}
	}
	switch {
	case len(lines) == 0:
		return "", errors.New("it is empty")
	case len(lines) > 1:
		return "", fmt.Errorf("it has %d lines, and must have one", len(lines))
	case lines[0] != strings.TrimSpace(lines[0]):
		return "", errors.New("its line starts or ends with white space, which may or may not be meant; remove that")
	case strings.ContainsFunc(lines[0], unicode.IsControl):
		return "", errors.New("its line holds a control character")
	}
	return lines[0], nil
}
