package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
)

// Report has a row for each workload.
type Report []Row

// Row is one workload's outcome.
type Row struct {
	Workload Workload `json:"workload"`
	Broker   *Outcome `json:"broker"`
	Peer     *Outcome `json:"peer,omitempty"`
	// Ratio is how many times better the broker did than its peer: in rate, or
	// for a paced workload in p99 latency.
	Ratio float64 `json:"ratio,omitempty"`
}

// Outcome is one broker's runs of one workload.
type Outcome struct {
	Address string   `json:"address"`
	Median  Result   `json:"median"`
	Runs    []Result `json:"runs"`
}

// WriteJSON writes the report with all its runs.
func (r Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

// WriteText writes the median runs as a table that is also Markdown.
func (r Report) WriteText(w io.Writer) error {
	var columns [][]string // each starts with its title
	compared := slices.ContainsFunc(r, func(row Row) bool { return row.Peer != nil })
	for i, row := range r {
		for j, c := range append(row.cells(compared), row.memoryCells()...) {
			if i == 0 {
				columns = append(columns, []string{c.title})
			}
			columns[j] = append(columns[j], c.text)
		}
	}
	lines := make([]string, len(r)+2)
	for j, column := range columns {
		if strings.Join(column[1:], "") == "" {
			continue
		}
		width := 4
		for _, text := range column {
			width = max(width, utf8.RuneCountInString(text))
		}
		format, rule := "| %*s ", strings.Repeat("-", width-1)+":"
		if j == 0 {
			format, rule = "| %-*s ", strings.Repeat("-", width)
		}
		for i, text := range append([]string{column[0], rule}, column[1:]...) {
			lines[i] += fmt.Sprintf(format, width, text)
		}
	}
	_, err := io.WriteString(w, strings.Join(lines, "|\n")+"|\n")
	return err
}

// cell is left empty for what was not measured.
type cell struct{ title, text string }

func (row Row) memoryCells() []cell {
	cells := []cell{{title: "Pending MiB"}, {title: "Peak MiB"}, {title: "Pending"}, {title: "Peer peak"}, {title: "Peer pending"}}
	if m := row.Broker.Median.Memory; m != nil {
		cells[0].text, cells[1].text = grouped(int64(m.PendingBytes>>20)), grouped(int64(m.PeakBytes>>20))
		cells[2].text = grouped(m.Pending)
	}
	if row.Peer != nil && row.Peer.Median.Memory != nil {
		m := row.Peer.Median.Memory
		cells[3].text, cells[4].text = grouped(int64(m.PeakBytes>>20)), grouped(m.Pending)
	}
	return cells
}

func (row Row) cells(compared bool) []cell {
	own := figuresOf(row.Broker.Median)
	if !compared {
		return []cell{
			{"Workload", row.Workload.Name}, {"Messages/s", own.rate},
			{"p50 µs", own.p50}, {"p95 µs", own.p95}, {"p99 µs", own.p99}, {"p99.9 µs", own.p999}, {"Max µs", own.max},
			{"CPU µs/msg", own.cpu}, {"Disk B/msg", own.disk},
		}
	}
	peer, ratio := figures{}, ""
	if row.Peer != nil {
		peer = figuresOf(row.Peer.Median)
	}
	if row.Ratio > 0 {
		ratio = fmt.Sprintf("%.2fx", row.Ratio)
		if row.Workload.Rate > 0 {
			ratio += " (p99)"
		}
	}
	return []cell{
		{"Workload", row.Workload.Name}, {"Messages/s", own.rate}, {"Peer", peer.rate}, {"Ratio", ratio},
		{"p99 µs", own.p99}, {"Peer p99", peer.p99},
		{"CPU µs/msg", own.cpu}, {"Peer CPU", peer.cpu},
		{"Disk B/msg", own.disk}, {"Peer disk", peer.disk},
	}
}

type figures struct{ rate, p50, p95, p99, p999, max, cpu, disk string }

func figuresOf(r Result) figures {
	whole := func(v float64) string { return grouped(int64(math.Round(v))) }
	f := figures{rate: whole(r.Rate)}
	if l := r.Latency; l != nil {
		f.p50, f.p95, f.p99, f.p999, f.max = whole(l.P50), whole(l.P95), whole(l.P99), whole(l.P999), whole(l.Max)
	}
	if r.Cost != nil {
		f.cpu, f.disk = fmt.Sprintf("%.2f", r.Cost.CPUMicroseconds), whole(r.Cost.DiskBytes)
	}
	return f
}

func grouped(n int64) string { return humanize.Comma(n) }
