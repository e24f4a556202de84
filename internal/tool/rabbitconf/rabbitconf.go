// Package rabbitconf turns RabbitMQ's configuration into the flags of settmq serve: rabbitmq.conf
// with conf.d, the list of plugins, and RabbitMQ's variables.
//
// Nothing is passed over in silence. A key becomes a setting, or is reported as having no effect,
// or is refused because the broker would be less safe than the file says. keys.go and plugins.go
// have the tables.
package rabbitconf

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Sources says where the configuration is.
type Sources struct {
	// File is a rabbitmq.conf, and overrules RABBITMQ_CONFIG_FILE.
	File string
	// Dir stands for /etc/rabbitmq. Any of its files may be missing.
	Dir    string
	Getenv func(name string) string
	// IsSet reports whether the user has set one of our own flags, which then wins.
	IsSet func(flag string) bool
	// DefaultVHost is the value of that flag.
	DefaultVHost string
	// Memory is that of the machine or the container in bytes, or 0 if it is not known.
	Memory int64
}

// Setting is a value for one of our flags.
type Setting struct {
	Flag, Value string
	// From names the key and where it stands.
	From string
}

// Finding is a key, plugin, variable or file that does not become a setting.
type Finding struct{ Subject, Origin, Reason string }

func (f Finding) String() string { return located(f.Subject, f.Origin) + ": " + f.Reason }

func located(subject, origin string) string {
	if origin == "" {
		return subject
	}
	return subject + " (" + origin + ")"
}

// Result is what a configuration comes to.
type Result struct {
	Files    []string
	Settings []Setting
	// Notes leave the broker free to start, and Refusals do not.
	Notes, Refusals []Finding
}

// translation takes entries until none is left.
type translation struct {
	Sources
	Result
	entries map[string]entry
	// envFile has the variables of rabbitmq-env.conf.
	envFile map[string]string
	// enabled has the plugins that are on, and is nil if there is no list of them.
	enabled map[string]bool
	// serves has the plugins whose protocols have a port.
	serves map[string]bool
}

// Load returns nil if the sources name no configuration, and an error if it cannot be read.
func Load(s Sources) (*Result, error) {
	if s.File+s.Dir+s.Getenv("RABBITMQ_CONFIG_FILE")+s.Getenv("RABBITMQ_CONFIG_FILES") == "" {
		return nil, nil
	}
	t := &translation{Sources: s, entries: map[string]entry{}, serves: map[string]bool{}}
	for _, read := range []func() error{t.readEnvFile, t.readMainFile, t.readAdditionalFiles, t.readAdvancedFile, t.readPlugins, t.resolve} {
		if err := read(); err != nil {
			return nil, err
		}
	}
	t.translate()
	return &t.Result, nil
}

func (t *translation) translate() {
	for _, step := range []func(){t.variables, t.listeners, t.logins, t.backends, t.firstUser, t.protocolVHosts, t.events, t.definitions, t.limits, t.logging, t.cluster, t.plainKeys} {
		step()
	}
	for _, key := range slices.Sorted(maps.Keys(t.entries)) {
		t.judge(key, t.entries[key])
	}
	slices.SortFunc(t.Settings, func(a, b Setting) int { return strings.Compare(a.Flag, b.Flag) })
}

// usual returns a path in Dir if something is there, or else "".
func (t *translation) usual(name string) string {
	path := filepath.Join(t.Dir, name)
	if _, err := os.Lstat(path); t.Dir == "" || os.IsNotExist(err) {
		return ""
	}
	if name != "conf.d" && isDirectory(path) {
		t.note(entry{key: path}, "it is a directory, as Docker makes one for a mounted file that does not exist, and is not read")
		return ""
	}
	return path
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

// readMainFile prefers the old format to the new one where both exist, as RabbitMQ does.
func (t *translation) readMainFile() error {
	path := t.File
	if named := t.variable("CONFIG_FILE"); path == "" && named != "" {
		candidates := []string{named, named + ".config", named + ".conf"}
		i := slices.IndexFunc(candidates, isFile)
		if i < 0 {
			return fmt.Errorf("RABBITMQ_CONFIG_FILE names %s, and there is no such file, with or without .conf", named)
		}
		path = candidates[i]
	}
	if path == "" {
		path = cmp.Or(t.usual("rabbitmq.config"), t.usual("rabbitmq.conf"))
	}
	switch {
	case path == "":
		return nil
	case filepath.Ext(path) == ".config":
		return t.readErlangFile(path)
	}
	return t.readFile(path)
}

func (t *translation) readAdditionalFiles() error {
	pattern := t.variable("CONFIG_FILES")
	if isDirectory(pattern) {
		return t.readFiles(filepath.Join(pattern, "*"))
	}
	if pattern != "" {
		return t.readFiles(pattern)
	}
	dir := t.usual("conf.d")
	if dir == "" {
		return nil
	}
	if _, err := os.ReadDir(dir); err != nil { // which a pattern would take for an empty one
		return err
	}
	return t.readFiles(filepath.Join(dir, "*.conf"))
}

func (t *translation) readAdvancedFile() error {
	path := cmp.Or(t.variable("ADVANCED_CONFIG_FILE"), t.usual("advanced.config"))
	if !isFile(path) {
		return nil
	}
	return t.readErlangFile(path)
}

var (
	erlangComment = regexp.MustCompile(`%.*`)
	noErlangTerms = regexp.MustCompile(`^(\[(\{\w+,\[\]\},?)*\]\.?)?$`)
)

// readErlangFile lets a file in Erlang's format pass only if it sets nothing.
func (t *translation) readErlangFile(path string) error {
	text, err := t.read(path)
	if err == nil && !noErlangTerms.MatchString(withoutErlangSpace(text)) {
		t.refuse(entry{key: path}, "settings in Erlang's format are not read, and may guard access or data; move them to rabbitmq.conf")
	}
	return err
}

func withoutErlangSpace(text string) string {
	return strings.Join(strings.Fields(erlangComment.ReplaceAllString(lineEnds.Replace(text), "")), "")
}

// resolve makes the substitutions in every value.
func (t *translation) resolve() (err error) {
	resolved := map[string]entry{}
	for _, key := range slices.Sorted(maps.Keys(t.entries)) {
		e := t.entries[key]
		if e.value, err = t.substitute(e, new(maxSubstitutions)); err != nil {
			return err
		}
		if e.cut {
			t.note(e, "as in RabbitMQ, its value ends at the #; put it in single quotes if the rest belongs to it")
		}
		resolved[key] = e
	}
	t.entries = resolved
	return nil
}

// take removes the entries of the keys, and returns the first that there is. One that
// is missing has no key.
func (t *translation) take(keys ...string) (first entry) {
	for _, key := range keys {
		e := t.entries[key]
		delete(t.entries, key)
		if !first.found() {
			first = e
		} else if e.found() {
			t.note(e, first.key+" overrules it")
		}
	}
	return first
}

// takeUnder removes and returns the entries whose keys continue a prefix, by key.
func (t *translation) takeUnder(prefix string) (all []entry) {
	for _, key := range slices.Sorted(maps.Keys(t.entries)) {
		if strings.HasPrefix(key, prefix+".") {
			all = append(all, t.take(key))
		}
	}
	return all
}

func (e entry) found() bool { return e.key != "" }

func (e entry) is(value string) bool { return strings.EqualFold(e.value, value) }

// name returns what follows a prefix in the key, which is most often a user's name.
func (e entry) name(prefix string) string {
	return strings.ReplaceAll(strings.TrimPrefix(e.key, prefix+"."), `\.`, ".")
}

// set gives a flag a value, unless the user has. An entry with no key stands for RabbitMQ's default.
func (t *translation) set(flag, value string, from entry) {
	if t.IsSet(flag) || t.IsSet(flag+"-file") {
		if from.found() {
			t.note(from, "the setting "+flag+" overrules it")
		}
		return
	}
	t.Settings = append(t.Settings, Setting{flag, value, located(cmp.Or(from.key, "RabbitMQ's default"), from.origin)})
}

// setFrom sets a flag from an entry, if that is there.
func (t *translation) setFrom(flag string, e entry, convert conversion) {
	if !e.found() {
		return
	}
	value, err := convert(e.value)
	if err != nil && !t.IsSet(flag) {
		t.refuse(e, err.Error())
		return
	}
	t.set(flag, value, e)
}

func (t *translation) note(e entry, reason string) {
	t.Notes = append(t.Notes, Finding{e.key, e.origin, reason})
}

func (t *translation) refuse(e entry, reason string) {
	t.Refusals = append(t.Refusals, Finding{e.key, e.origin, reason})
}
