package rabbitconf

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/settmq/settmq/internal/textfile"
)

// These bound files that include one another, and values that refer to one another.
const (
	maxFiles         = 256
	maxSubstitutions = 64
)

// entry is one key with its value.
type entry struct {
	key, value string
	// origin is a file and line, or a variable.
	origin string
	// cut says that a # with no space before it has ended the value.
	cut bool
}

const includeKey = "include " // no key has a space

var (
	settingLine   = regexp.MustCompile(`^((?:\\\.|[\w-])+(?:\.(?:\\\.|[\w-])+)*)[ \t]*=[ \t]*(.*)$`)
	includeLine   = regexp.MustCompile(`^include[ \t]+([^\s#=]+)[ \t]*(#.*)?$`)
	valueFromFile = regexp.MustCompile(`^\$\(<(.+)\)$`)
	lineEnds      = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// parse reads the syntax of rabbitmq.conf. Its errors repeat no value, which may be a password.
func parse(name, text string) (entries []entry, err error) {
	lines := strings.Split(lineEnds.Replace(text), "\n")
	for i := 0; i < len(lines); i++ {
		line, origin := strings.Trim(lines[i], " \t"), fmt.Sprintf("%s:%d", name, i+1)
		if line == "" || line[0] == '#' {
			continue
		}
		if m := includeLine.FindStringSubmatch(line); m != nil {
			entries = append(entries, entry{key: includeKey, value: m[1], origin: origin})
			continue
		}
		m := settingLine.FindStringSubmatch(line)
		if m == nil {
			return nil, fmt.Errorf("%s: %s", origin, notASetting(line))
		}
		e := entry{key: m[1], origin: origin}
		more, err := e.readValue(m[2], lines[i+1:])
		if err != nil {
			return nil, fmt.Errorf("%s: the value of %s %w", origin, e.key, err)
		}
		i += more
		entries = append(entries, e)
	}
	return entries, nil
}

const nonBreaking = "has a non-breaking space, as text copied from a web page may; type the line again"

func notASetting(line string) string {
	switch {
	case strings.Contains(line, "\u00a0"):
		return "it " + nonBreaking
	case strings.ContainsRune("[{%", rune(line[0])):
		return "this looks like Erlang's format or a section; rabbitmq.conf has only lines such as heartbeat = 30"
	}
	return "a line is a setting such as heartbeat = 30, or a comment that starts with #"
}

// readValue sets the value that starts with text, and returns how many following lines it takes.
func (e *entry) readValue(text string, following []string) (more int, err error) {
	const long = "'''"
	var rest string
	switch {
	case strings.HasPrefix(text, long):
		lines := []string{text[len(long):]}
		for !strings.Contains(lines[more], long) {
			if more == len(following) {
				return 0, errors.New("starts with three quotes, and does not end with them")
			}
			lines = append(lines, following[more])
			more++
		}
		e.value, rest, _ = strings.Cut(strings.Join(lines, "\n"), long)
		e.value = strings.Trim(e.value, "\n")
	case strings.HasPrefix(text, "'") && strings.Count(text, "'") > 1:
		e.value, rest, _ = strings.Cut(text[1:], "'")
	default:
		value, _, commented := strings.Cut(text, "#")
		e.value = strings.TrimRight(value, " \t")
		e.cut = commented && e.value == value
		if e.value == "" {
			return 0, errors.New("is missing; one with a # in it goes in single quotes")
		}
		if strings.Trim(e.value, "\u00a0") != e.value {
			return 0, errors.New(nonBreaking)
		}
	}
	if rest = strings.TrimLeft(rest, " \t"); rest != "" && rest[0] != '#' {
		return 0, errors.New("goes on after its closing quote")
	}
	return more, nil
}

// readFile adds the entries of a file and of those that it includes. A later one replaces an earlier.
func (t *translation) readFile(path string) error {
	if len(t.Files) >= maxFiles {
		return fmt.Errorf("%s: more than %d files are read, so one may be including itself", path, maxFiles)
	}
	text, err := t.read(path)
	if err != nil {
		return err
	}
	entries, err := parse(path, text)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if e.key == includeKey {
			err = t.readFiles(beside(path, e.value))
		} else {
			err = t.add(path, e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *translation) read(path string) (string, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return "", fmt.Errorf("cannot read %s: %w", path, err)
	}
	t.Files = append(t.Files, path)
	return text, nil
}

func (t *translation) add(path string, e entry) error {
	if m := valueFromFile.FindStringSubmatch(e.value); m != nil {
		from := beside(path, strings.TrimSpace(m[1]))
		text, err := textfile.Read(from)
		if err != nil {
			return fmt.Errorf("%s: cannot read the value of %s from %s: %w", e.origin, e.key, from, err)
		}
		e.value = strings.TrimRight(text, "\r\n")
	}
	t.entries[e.key] = e
	return nil
}

// readFiles reads the files that a pattern matches, in the order of their names. It passes over
// hidden ones, which editors and Kubernetes leave in a directory.
func (t *translation) readFiles(pattern string) error {
	paths, err := filepath.Glob(pattern)
	if err != nil {
		return fmt.Errorf("%s: %w", pattern, err)
	}
	for _, path := range paths {
		if isDirectory(path) || strings.HasPrefix(filepath.Base(path), ".") {
			continue
		}
		if err := t.readFile(path); err != nil {
			return err
		}
	}
	return nil
}

func beside(file, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(file), path)
}

var reference = regexp.MustCompile(`\$\(([^)]*)\)`)

// substitute replaces each $(NAME) with the value of that key, or else of that variable.
func (t *translation) substitute(e entry, budget *int) (value string, err error) {
	value = reference.ReplaceAllStringFunc(e.value, func(match string) (text string) {
		name := strings.TrimSpace(match[2 : len(match)-1])
		other, isKey := t.entries[name]
		*budget--
		switch {
		case err != nil:
		case *budget < 0:
			err = fmt.Errorf("%s: the value of %s refers to itself, or to more than %d others", e.origin, e.key, maxSubstitutions)
		case isKey:
			text, err = t.substitute(other, budget)
		default:
			if text = t.Getenv(name); text == "" {
				err = fmt.Errorf("%s: the value of %s refers to $(%s), which is neither a key nor a variable that is set", e.origin, e.key, name)
			}
		}
		return text
	})
	return value, err
}
