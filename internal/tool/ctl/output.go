package ctl

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

type object = apiclient.Object

func (c *call) write(text string) {
	if c.outputErr == nil {
		_, c.outputErr = io.WriteString(c.Stdout, text)
	}
}

func (c *call) println(line string) { c.write(c.Printable(line) + "\n") }

func (c *call) printf(format string, values ...any) { c.println(fmt.Sprintf(format, values...)) }

func (c *call) printJSON(value any) { c.write(compact(value) + "\n") }

// compact is for values that came as JSON or are plain, which cannot fail to encode.
func compact(value any) string {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return strings.TrimSuffix(b.String(), "\n")
}

// say prints a command's one line, or for JSON the object. With no object, the line is its message.
func (c *call) say(inJSON object, format string, values ...any) error {
	line := fmt.Sprintf(format, values...)
	switch {
	case !c.wantsJSON():
		c.println(line)
	case inJSON == nil:
		c.printJSON(object{"message": line})
	default:
		c.printJSON(inJSON)
	}
	return nil
}

// passed is say for a check that --silent keeps quiet.
func (c *call) passed(format string, values ...any) error {
	if c.has("silent") && !c.wantsJSON() {
		return nil
	}
	return c.say(object{"result": "ok"}, format, values...)
}

// done ends a command that has nothing to print but in JSON.
func (c *call) done(err error) error {
	if err == nil && c.wantsJSON() {
		c.printJSON(object{"result": "ok", "node": c.node.Name})
	}
	return err
}

// column is one column of a list.
type column struct {
	name string
	// from is the path of its value in the API's object, if that is not its name.
	from string
	// convert, if set, is given that value.
	convert func(*call, any) any
}

func plainColumns(names string) (all []column) {
	for name := range strings.FieldsSeq(names) {
		all = append(all, column{name: name})
	}
	return all
}

func (col column) source() string {
	if col.from == "" {
		return col.name
	}
	return col.from
}

func (col column) of(c *call, o object) any {
	value := o.At(col.source())
	switch {
	case col.convert != nil:
		return col.convert(c, value)
	case value == nil:
		return ""
	}
	return value
}

// term is a value that RabbitMQ writes in one way in a table, and in another in JSON.
type term struct {
	text   string
	inJSON any
}

func (t term) MarshalJSON() ([]byte, error) { return []byte(compact(t.inJSON)), nil }

func cellText(value any) string {
	switch v := value.(type) {
	case term:
		return v.text
	case []any:
		return "[" + joinEach(v, ", ", cellText) + "]"
	}
	return fmt.Sprint(value)
}

func joinEach[T any](all []T, separator string, text func(T) string) string {
	parts := make([]string, len(all))
	for i, one := range all {
		parts[i] = text(one)
	}
	return strings.Join(parts, separator)
}

// table prints rows. With none it prints no header either.
func (c *call) table(rows []object, columns []column) {
	if c.wantsJSON() {
		c.write("[\n")
		for i, o := range rows {
			members := joinEach(columns, ",", func(col column) string { return compact(col.name) + ":" + compact(col.of(c, o)) })
			c.write(strings.Repeat(",", min(i, 1)) + "{" + members + "}\n")
		}
		c.write("]\n")
		return
	}
	var text strings.Builder
	separator, quote := "\t", c.Printable
	if c.formatter() == "csv" {
		separator, quote = ",", func(cell string) string { return `"` + strings.ReplaceAll(c.Printable(cell), `"`, `""`) + `"` }
	}
	if len(rows) > 0 && !c.has("silent") && c.options["table-headers"] != "false" {
		text.WriteString(joinEach(columns, separator, func(col column) string { return quote(col.name) }) + "\n")
	}
	for _, o := range rows {
		text.WriteString(joinEach(columns, separator, func(col column) string { return quote(cellText(col.of(c, o))) }) + "\n")
	}
	if c.formatter() == "pretty_table" {
		c.write(aligned(text.String()))
		return
	}
	c.write(text.String())
}

func aligned(text string) string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	_, _ = io.WriteString(w, text) // a Builder takes everything
	_ = w.Flush()
	return b.String()
}

// settingsTable is table for RabbitMQ's lists of settings, which print something even when empty.
func (c *call) settingsTable(rows []object, columns []column) {
	switch {
	case len(rows) > 0:
		c.table(rows, columns)
	case c.wantsJSON():
		c.println("[]")
	default:
		c.println("")
	}
}

func asJSON(_ *call, value any) any { return compact(value) }

// asTable writes a field table as Erlang prints one.
func asTable(_ *call, value any) any {
	table, _ := value.(map[string]any)
	_, typed := withType(table)
	return term{erlang(table), typed}
}

func erlang(value any) string {
	switch v := value.(type) {
	case nil:
		return "undefined"
	case string:
		return strconv.Quote(v)
	case []any:
		return "[" + joinEach(v, ",", erlang) + "]"
	case map[string]any:
		return "[" + joinEach(slices.Sorted(maps.Keys(v)), ",", func(name string) string { return "{" + erlang(name) + "," + erlang(v[name]) + "}" }) + "]"
	}
	return fmt.Sprint(value)
}

// withType returns the AMQP type of a value, as far as JSON tells it, and the value with the types of its parts.
func withType(value any) (string, any) {
	parts := []any{}
	switch v := value.(type) {
	case string:
		return "longstr", v
	case bool:
		return "bool", v
	case json.Number:
		if strings.ContainsAny(v.String(), ".eE") {
			return "double", v
		}
		return "long", v
	case []any:
		members := joinEach(v, ",", func(item any) string {
			kind, typed := withType(item)
			return compact(kind) + ":" + compact(typed)
		})
		return "array", json.RawMessage("{" + members + "}")
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(v)) {
			kind, typed := withType(v[name])
			parts = append(parts, []any{name, kind, typed})
		}
		return "table", parts
	}
	return "void", "undefined"
}
