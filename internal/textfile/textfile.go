// Package textfile reads the small files of settings that people write, as editors save them.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	encodings "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxBytes bounds a file of settings, or one that holds a login.
const MaxBytes = 1 << 20

// Decoded reads UTF-8, or whichever encoding a byte-order mark names.
func Decoded(r io.Reader) io.Reader {
	return transform.NewReader(r, encodings.BOMOverride(transform.Nop))
}

// Read leaves the path out of its errors, since callers name it.
func Read(path string) (string, error) {
	var text []byte
	f, err := os.Open(path)
	if err == nil {
		text, err = io.ReadAll(io.LimitReader(Decoded(f), MaxBytes+1))
		_ = f.Close() // it was only read
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	switch {
	case err != nil:
		return "", err
	case len(text) > MaxBytes:
		return "", fmt.Errorf("it is larger than %s", humanize.IBytes(MaxBytes))
	case !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0:
		return "", errors.New("it is not text in UTF-8; save it in that encoding")
	}
	return string(text), nil
}
