//go:build unix

package patterns_test

import (
	"flag"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/settmq/settmq/internal/binarytest"
)

var rounds = flag.Int("rounds", 1, "have each of the shop's ten faults happen this often")

func TestTheShopDeliversExactlyTheOrdersThatItCommits(t *testing.T) {
	python, settmq := pythonWithPika(t), binarytest.Build(t)
	out, err := exec.CommandContext(t.Context(), python, "-B", "../python/orders/crashes.py", "--settmq", settmq, "--rounds", strconv.Itoa(*rounds)).CombinedOutput()
	if err != nil || !strings.Contains(string(out), "each row has exactly one message") || strings.Contains(string(out), "\n0 rows") {
		t.Fatalf("%v\n%s", err, out)
	}
	t.Logf("%s", out)
}

func TestThePageOnHalfMessagesShowsOnlyCodeThatRuns(t *testing.T) {
	page, err := os.ReadFile("../../docs/half-messages.md")
	if err != nil {
		t.Fatal(err)
	}
	shop, err := os.ReadFile("../python/orders/shop.py")
	if err != nil {
		t.Fatal(err)
	}
	snippets := regexp.MustCompile("(?s)```python\r?\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	if len(snippets) == 0 {
		t.Error("the page has no snippet")
	}
	for _, snippet := range snippets {
		if !excerpt(snippet[1], string(shop)) {
			t.Errorf("the shop lacks this:\n%s", snippet[1])
		}
	}
}
