package definitions

import "fmt"

const (
	// ValueBytes is about what a value takes once it is read, however short its text.
	ValueBytes = 96
	// MaxValues is how many a table may have, or a body that is no definitions file.
	MaxValues = 100_000
)

// CountValues returns how many members and elements a JSON text has at most,
// without reading it into memory.
func CountValues(text []byte) (n int) {
	inString := false
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			inString = !inString
		case ',', '[', '{':
			if !inString {
				n++
			}
		}
	}
	return n
}

// CheckValues refuses more than MaxValues.
func CheckValues(n int) error {
	if n > MaxValues {
		return fmt.Errorf("it has about %d values, and the limit is %d", n, MaxValues)
	}
	return nil
}
