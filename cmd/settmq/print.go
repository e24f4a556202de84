package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

// printable escapes, as Go would, all that a terminal might act on or hide.
func printable(text string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			b.WriteRune(r)
		} else {
			quoted := strconv.Quote(text[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		text = text[size:]
	}
	return b.String()
}

// writeJSON escapes what printable does, which changes no value.
func writeJSON(w io.Writer, value any) error {
	var plain, safe bytes.Buffer
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range plain.String() {
		if r == '\n' || unicode.IsGraphic(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	_, err := safe.WriteTo(w)
	return err
}

// printer gathers lines of text in which tabs align columns. Only its formats
// can break a line or a column, never the values.
type printer struct{ text bytes.Buffer }

// linef adds a line. Its values are shown as cell shows them, so all take %s.
func (p *printer) linef(format string, values ...any) {
	cells := make([]any, len(values))
	for i, value := range values {
		cells[i] = cell(value)
	}
	fmt.Fprintln(&p.text, fmt.Sprintf(format, cells...))
}

// row adds a line of columns.
func (p *printer) row(values ...any) {
	p.linef(strings.TrimSuffix(strings.Repeat("%s\t", len(values)), "\t"), values...)
}

// table adds rows under headings. A column is "path" or "path:heading".
func (p *printer) table(rows []apiclient.Object, columns []string) {
	values := make([]any, len(columns))
	for i, column := range columns {
		values[i] = strings.ToUpper(column[strings.Index(column, ":")+1:])
	}
	p.row(values...)
	for _, row := range rows {
		for i, column := range columns {
			path, _, _ := strings.Cut(column, ":")
			values[i] = row.At(path)
			if n, ok := values[i].(json.Number); ok {
				values[i] = withUnit(path, n)
			}
		}
		p.row(values...)
	}
}

// withUnit shows a number as what its field's name says it is.
func withUnit(field string, n json.Number) string {
	f, err := n.Float64()
	switch {
	case err != nil:
	case field == "at" || strings.HasSuffix(field, "_at"):
		return time.UnixMilli(int64(f)).Format(time.RFC3339)
	case field == "uptime" || strings.HasSuffix(field, "_ms"):
		return (time.Duration(f) * time.Millisecond).Round(time.Second).String()
	case field == "mem_used" || field == "mem_limit" || field == "disk_free":
		return humanize.IBytes(uint64(f))
	case strings.HasSuffix(field, ".rate"):
		return strconv.FormatFloat(f, 'f', 1, 64)
	}
	return n.String()
}

// cell shows a value on one line: a string as it is, and all else as JSON.
func cell(value any) string {
	switch v := value.(type) {
	case nil:
		return "-"
	case string:
		if v == "" {
			return `""`
		}
		return printable(v)
	}
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // it came from JSON, or is a number
	return printable(strings.TrimSpace(b.String()))
}

// show prints result with --json, and otherwise what text makes of it.
func (c *call) show(result any, text func(*printer)) error {
	if c.Bool("json") {
		return writeJSON(c.App.Writer, result)
	}
	var p printer
	text(&p)
	w := tabwriter.NewWriter(c.App.Writer, 0, 0, 2, ' ', 0)
	if _, err := p.text.WriteTo(w); err != nil {
		return err
	}
	return w.Flush()
}

// objects returns the objects in a JSON array.
func objects(array any) (found []apiclient.Object) {
	values, _ := array.([]any)
	for _, value := range values {
		if o, ok := value.(map[string]any); ok {
			found = append(found, o)
		}
	}
	return found
}
