package management

import (
	"regexp"
	"strings"
	"testing"

	"github.com/settmq/settmq/internal/record"
)

func TestRecordOfRoutes(t *testing.T) {
	names := regexp.MustCompile(`\{\w+\}`)
	var lines []string
	for _, rt := range (&Server{config: Config{Pprof: true}}).allRoutes() {
		lines = append(lines, "/"+names.ReplaceAllString(strings.Join(rt.segments, "/"), "{}")+" "+rt.method)
	}
	record.Check(t, "routes.txt", lines)
}
