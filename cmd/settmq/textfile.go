package main

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/settmq/settmq/internal/textfile"
)

// readLine returns the one line of a file that holds a name or a password.
func readLine(path string) (string, error) {
	text, err := textfile.Read(path)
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
