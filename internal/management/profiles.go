package management

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"runtime/pprof"
	"runtime/trace"
	"strconv"
	"time"
)

// These are the routes that "go tool pprof" expects. Package net/http/pprof has
// them too, but importing it also puts them, with no login, on the default mux of
// a program that embeds the broker.

const longestRecording = time.Hour

func listProfiles(r *request) error {
	r.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	text := "profile\ntrace\n"
	for _, p := range pprof.Profiles() {
		text += p.Name() + "\n"
	}
	_, _ = io.WriteString(r.w, text) // a client that has gone needs no answer
	return nil
}

func getProfile(r *request) error {
	p, query := pprof.Lookup(r.PathValue("name")), r.URL.Query()
	if p == nil {
		return errNotFound
	}
	if query.Has("seconds") {
		return badRequest("only profile and trace take seconds; fetch %s twice, and compare the two with -diff_base", p.Name())
	}
	if gc, _ := strconv.Atoi(query.Get("gc")); gc > 0 {
		runtime.GC()
	}
	debug, _ := strconv.Atoi(query.Get("debug"))
	r.w.Header().Set("Content-Type", "application/octet-stream")
	if debug != 0 {
		r.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	}
	_ = p.WriteTo(r.w, debug) // a client that has gone needs no answer
	return nil
}

func recordCPU(r *request) error {
	return recordFor(r, 30*time.Second, pprof.StartCPUProfile, pprof.StopCPUProfile)
}

func recordTrace(r *request) error { return recordFor(r, time.Second, trace.Start, trace.Stop) }

// recordFor records for the seconds that the request asks for, or else for length.
func recordFor(r *request, length time.Duration, start func(io.Writer) error, stop func()) (err error) {
	if seconds := r.URL.Query().Get("seconds"); seconds != "" {
		length, err = time.ParseDuration(seconds + "s")
		if err != nil || length <= 0 || length > longestRecording {
			return badRequest("seconds must be a number above 0 and up to %.0f", longestRecording.Seconds())
		}
	}
	r.w.Header().Set("Content-Type", "application/octet-stream")
	if err := start(r.w); err != nil {
		return &failure{http.StatusConflict, "conflict", fmt.Sprintf("cannot record: %v", err)}
	}
	defer stop()
	ctx, cancel := context.WithTimeout(r.Context(), length)
	defer cancel()
	<-ctx.Done()
	return nil
}
