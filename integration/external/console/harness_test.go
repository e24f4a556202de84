package console

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/broker/brokertest"
	"github.com/settmq/settmq/internal/tool/apiclient"
)

const (
	patience   = time.Minute
	phoneWidth = 390
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func findChromium(t *testing.T) string {
	for _, name := range []string{os.Getenv("SETTMQ_TEST_CHROMIUM"), "chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	const why = "there is no Chromium on the PATH or in SETTMQ_TEST_CHROMIUM"
	if os.Getenv("SETTMQ_TEST_BROWSER") == "required" {
		t.Fatal(why)
	}
	t.Skip(why)
	return ""
}

func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "6"); err != nil { // most of a flow's time goes by waiting for the next poll
		panic(err)
	}
	m.Run()
}

// TestConsole runs every flow in one browser, each in a window with its own cookies and broker.
func TestConsole(t *testing.T) {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(findChromium(t)), chromedp.DisableGPU,
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.Flag("ignore-certificate-errors-spki-list", testKeyPin(t)),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox) // Chromium refuses to be root otherwise
	}
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	browser, closeBrowser := chromedp.NewContext(allocator)
	t.Cleanup(closeBrowser)
	must(t, chromedp.Do(browser))

	for name, flow := range map[string]func(*page){
		"login":        testLogin,
		"sign-in":      testSignIn,
		"topology":     testTopology,
		"replay":       testReplay,
		"explain":      testExplain,
		"admin":        testAdmin,
		"hostile":      testHostileText,
		"many queues":  testManyQueues,
		"other site":   testOtherSite,
		"cluster":      testCluster,
		"delayed":      testDelayed,
		"stream":       testStream,
		"held back":    testHeldBack,
		"every page":   testEveryPage,
		"plain user":   testPlainUser,
		"stomp.js":     testStompJS,
		"lost contact": testLostContact,

		"policy preview": testPolicyPreview,
		"purge":          testPurge,
		"no overwriting": testNoOverwriting,
		"exact publish":  testExactPublish,
		"stale ticks":    testStaleTicks,
		"expired login":  testExpiredLogin,

		"hung broker":  testHungBroker,
		"alarm":        testAlarm,
		"figures":      testFigures,
		"unroutable":   testUnroutable,
		"dead ends":    testDeadEnds,
		"behind proxy": testTLSBehindProxy,
		"definitions":  testDefinitions,
		"finding":      testFinding,
		"history":      testHistory,
		"any vhost":    testHistoryInAnyVHost,
		"plain words":  testPlainWords,
		"mqtt":         testMQTT,
		"shovels":      testShovels,
		"phone":        testPhone,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			flow(newPage(t, browser))
		})
	}
}

// page is a browser tab and the broker that it looks at.
type page struct {
	*testing.T
	ctx    context.Context
	broker *brokertest.Server
	api    *apiclient.Client
	url    string // of the console
	width  int64  // of the window
}

func newPage(t *testing.T, browser context.Context) *page {
	p := &page{T: t, broker: brokertest.New(t), width: 1360}
	var err error
	p.api, err = apiclient.New(apiclient.Config{URL: p.broker.HTTPURL()})
	must(t, err)
	p.url = p.api.URL().String()

	var closeTab func()
	p.ctx, closeTab = chromedp.NewContext(browser, chromedp.WithNewBrowserContext())
	messages, done := chromedp.Console(p.ctx), make(chan struct{})
	go func() {
		defer close(done)
		for m, err := range messages {
			if err != nil {
				return
			}
			// Refusals by the API are logged too, and are part of the flows.
			ours := strings.Contains(m.URL, "/js/")
			if ours && m.Source != "network" || m.Type == chromedp.ConsoleException {
				t.Errorf("the browser logged: %v", m)
			}
		}
	}()
	t.Cleanup(func() {
		closeTab()
		<-done
	})
	p.do(chromedp.EmulateViewport(p.width, 820))
	return p
}

func (p *page) do(steps ...chromedp.Action[chromedp.Void]) {
	p.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	must(p.T, chromedp.Do(ctx, steps...))
}

// script is fmt.Sprintf for JavaScript: each %s becomes a literal.
func script(format string, values ...any) string {
	for i, value := range values {
		literal, _ := json.Marshal(value)
		values[i] = literal
	}
	return fmt.Sprintf(format, values...)
}

// until waits for an expression to be truthy.
func (p *page) until(format string, values ...any) {
	p.Helper()
	expression := script(format, values...)
	for deadline := time.Now().Add(patience); ; time.Sleep(40 * time.Millisecond) {
		ok, err := chromedp.Run(p.ctx, chromedp.Evaluate[bool]("!!("+expression+")"))
		if ok {
			return
		}
		if time.Now().After(deadline) {
			text, _ := chromedp.Run(p.ctx, chromedp.Evaluate[string]("document.body.innerText"))
			p.Fatalf("never true: %s (%v)\nthe page says:\n%.2000s", expression, err, text)
		}
	}
}

// sees waits for each text to be in some element that selector matches.
func (p *page) sees(selector string, texts ...string) {
	p.Helper()
	for _, text := range texts {
		p.until(`[...document.querySelectorAll(%s)].some(e => e.textContent.includes(%s))`, selector, text)
	}
}

func (p *page) count(selector string, n int) {
	p.Helper()
	p.until(`document.querySelectorAll(%s).length === Number(%s)`, selector, fmt.Sprint(n))
}

// click presses the first button or link inside selector that has this text.
func (p *page) click(selector, text string) {
	p.Helper()
	p.until(`(e => e && (e.click(), true))([...document.querySelectorAll(%s)].find(e => e.textContent === %s && !e.disabled))`,
		selector+" :is(a, button)", text)
}

// fill sets fields, given as names and values in turn.
func (p *page) fill(selector string, fields ...string) {
	p.Helper()
	for i := 0; i < len(fields); i += 2 {
		p.until(`(e => e && (e.value = %[2]s, e.dispatchEvent(new Event('input', {bubbles: true})), e.value === %[2]s))(document.querySelector(%[1]s))`, selector+" [name="+fields[i]+"]", fields[i+1])
	}
}

// submit fills in the open dialog, confirms it, and waits for it to close.
func (p *page) submit(verb string, fields ...string) {
	p.Helper()
	p.fill("dialog", fields...)
	p.click("dialog", verb)
	p.count("dialog", 0)
}

func (p *page) logIn(user, password string) {
	p.Helper()
	p.do(chromedp.Navigate(p.url))
	p.fill("form", "username", user, "password", password)
	p.click("form", "Log in")
	p.sees("main h1", "Overview")
}

func (p *page) visit(address, heading string) {
	p.Helper()
	p.until(`location.hash = %s`, address)
	p.sees("main h1", heading)
}

func (p *page) put(path string, body apiclient.Object) {
	p.Helper()
	must(p.T, p.api.Do(p.Context(), http.MethodPut, path, body, nil))
}

// holds waits for a queue to have n ready messages.
func (p *page) holds(queue string, n int) {
	p.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		var q struct {
			Ready int `json:"messages_ready"`
		}
		must(p.T, p.api.Get(p.Context(), apiclient.Path("queues", "/", queue), &q))
		if q.Ready == n {
			return
		}
		if time.Now().After(deadline) {
			p.Fatalf("queue %s has %d messages, want %d", queue, q.Ready, n)
		}
	}
}

func (p *page) channel(connectionName string) *amqp.Channel {
	conn, err := amqp.DialConfig(p.broker.URL(), amqp.Config{Properties: amqp.Table{"connection_name": connectionName, "product": "amqp091-go"}})
	must(p.T, err)
	p.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	must(p.T, err)
	return ch
}

func screenshotDir() string { return os.Getenv("SETTMQ_TEST_SCREENSHOTS") }

// look checks that the page and its tables fit a phone too, and takes its pictures.
func (p *page) look(name string) {
	p.Helper()
	const fits = `[document.documentElement, ...document.querySelectorAll('.scroll')].every(e => e.scrollWidth <= e.clientWidth)`
	p.until(fits)
	p.do(chromedp.EmulateViewport(phoneWidth, 820))
	defer p.do(chromedp.EmulateViewport(p.width, 820))
	p.until(fits)
	if screenshotDir() == "" {
		return
	}
	for _, picture := range []struct {
		name, scheme string
		width        int64
	}{{"dark", "dark", p.width}, {"light", "light", p.width}, {"narrow", "light", phoneWidth}} {
		p.do(chromedp.EmulateViewport(picture.width, 820))
		_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: picture.scheme}},
		})
		must(p.T, err)
		png, err := chromedp.Run(p.ctx, chromedp.FullScreenshot(100))
		must(p.T, err)
		must(p.T, os.WriteFile(filepath.Join(screenshotDir(), name+"-"+picture.name+".png"), png, 0o600))
	}
}
