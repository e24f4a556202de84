package console

import (
	"cmp"
	"crypto/rand"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"

	"github.com/chromedp/chromedp"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

// testStompJS runs a job with stomp.js, in a page that has an origin of its own. With
// WEB_STOMP_URL it runs against that broker.
func testStompJS(p *page) {
	const jobs, library = "../../clients/testdata", "/node_modules/@stomp/stompjs/bundles/stomp.umd.js"
	if _, err := os.Stat(filepath.Join(jobs, library)); err != nil {
		report := p.Skipf
		if os.Getenv("SETTMQ_TEST_CLIENTS") == "required" {
			report = p.Fatalf
		}
		report("stomp.js is not installed (run integration/clients/install.sh): %v", err)
	}
	files := http.NewServeMux()
	files.Handle("/", http.FileServer(http.Dir(jobs)))
	files.HandleFunc("/job", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `<!doctype html><meta charset="utf-8"><script src="`+library+`"></script><script src="/static/stomp_job.js"></script>`)
	})
	site := httptest.NewServer(files)
	defer site.Close()

	other := os.Getenv("WEB_STOMP_URL")
	settings := url.Values{
		"url": {cmp.Or(other, p.broker.WebSTOMPURL())}, "name": {"stomp-js-" + rand.Text()[:10]}, "login": {"guest"}, "passcode": {"guest"},
	}
	if other == "" {
		settings["ours"], settings["login"], settings["passcode"] = []string{"true"}, []string{"page"}, []string{"secret"}
		p.put("users/page", apiclient.Object{"password": "secret", "tags": ""})
		p.put("permissions/%2F/page", apiclient.Object{"configure": ".*", "write": ".*", "read": ".*"})
	}
	p.do(chromedp.Navigate(site.URL + "/job?" + settings.Encode()))
	p.until("document.title")
	if title, err := chromedp.Run(p.ctx, chromedp.Evaluate[string]("document.title")); title != "ok" {
		p.Fatalf("the job has %s: %v", title, err)
	}
}
