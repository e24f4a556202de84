package members

import (
	"regexp"
	"strings"
	"testing"

	"github.com/settmq/settmq/internal/management"
	"github.com/settmq/settmq/internal/record"
)

func TestRecordOfClusterRoutes(t *testing.T) {
	var api management.Config
	Describe(nil, &api)
	names := regexp.MustCompile(`\{\w+\}`)
	var lines []string
	for pattern := range api.AdminRoutes {
		method, path, _ := strings.Cut(pattern, " ")
		lines = append(lines, names.ReplaceAllString(path, "{}")+" "+method)
	}
	record.Check(t, "cluster-routes.txt", lines)
}
