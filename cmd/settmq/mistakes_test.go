//go:build unix

package main

import (
	"flag"
	"io"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

// No flag of any command answers a bad value in a parser's words.
func TestEveryFlagSaysWhatItTakes(t *testing.T) {
	walkCommands("settmq", newApp().Commands, nil, func(path string, _ []*cli.Command, flags []cli.Flag) {
		for _, f := range flags {
			set := flag.NewFlagSet(path, flag.ContinueOnError)
			set.SetOutput(io.Discard)
			if err := f.Apply(set); err != nil {
				t.Fatal(err)
			}
			for _, text := range []string{"", "x", "-1", "1.5", "1,000", "1800000", "99999999999999999999"} {
				err := setValue(cli.NewContext(nil, set, nil), f, text)
				if err != nil && (strings.Contains(err.Error(), "parse") || strings.Contains(err.Error(), "out of range")) {
					t.Errorf("%s --%s=%s: %v", path, f.Names()[0], text, err)
				}
			}
		}
	})
}

func TestASettingsMistakeIsNamedWhereverItIsMade(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, value, want string }{
		{"consumer-timeout", "1800000", `in milliseconds, as in RabbitMQ, write "30m0s"`},
		{"consumer-timeout", "1d", "a duration in ms, s, m or h"},
		{"consumer-timeout", "0", "cannot be 0"},
		{"pprof", "yes", "true or false"},
		{"memory-limit", "0.6", "no share or fraction"},
		{"memory-limit", "60%", "no share or fraction"},
		{"peers", "a", "is not ID=HOST:PORT"},
		{"cluster-addr", "127.0.0.1:0", "set node-id, peers and cluster-secret-file"},
	} {
		spawn(t, "serve", "--"+c.name+"="+c.value).failsWith(c.want)
		spawn(t, env(c.name)[0]+"="+c.value, "serve").failsWith(c.want)
		spawn(t, "serve", "--config", tempFileWith(t, c.name+" = '"+c.value+"'")).failsWith(c.want)
	}
	for address, want := range map[string]string{
		"5672": "write 127.0.0.1:5672", "amqp://127.0.0.1:0": "not a URL", "localhost": "HOST:PORT", "127.0.0.1:99999": "0 to 65535",
	} {
		spawn(t, "serve", "--amqp-addr", address).failsWith(want)
	}
	for content, want := range map[string]string{
		"consumer-timeout = 1800000":   `write "30m0s"`,
		"\nconsumer-timeout = 30m":     "line 2: the value of consumer-timeout must be in straight quotes",
		"data-dir = “d”":               "straight quotes",
		`data-dir = "C:\Users"`:        "single quotes",
		`data-dir = "C:\new"`:          "single quotes",
		"pprof = true\npprof = true":   "line 2: this key is set twice",
		"data-dir =\u00a0'd'":          "non-breaking space",
		"data-dir: d":                  "written as in data-dir = 'DIR'",
		"http-addr = false":            "takes a string in quotes",
		"default-pass = 0x1F":          "takes a string in quotes",
		"'default-pass' = 12_34":       "takes a string in quotes",
		"default-user = +1":            "takes a string in quotes",
		"memory-limit = 1_024":         "is 1.0 KiB",
		"listeners.tcp.default = 5672": "use amqp-addr",
		"SETTMQ_DATA_DIR = 'd'":        `it is spelt "data-dir"`,
		"data-dir = 'gr\xfcn'":         "UTF-8",
	} {
		spawn(t, "serve", "--config", tempFileWith(t, content)).failsWith(want)
	}
}

func TestACommandsMistakeIsNamed(t *testing.T) {
	t.Parallel()
	c := spawn(t, "serve", "--in-memory")
	api := c.url("http")
	spawn(t, "sevre").failsWith(`unknown command "sevre"`)
	spawn(t, "check", "--drop-damaged=yes").failsWith("true or false")
	spawn(t, "bench", "--duration=5").failsWith("--duration", "needs a unit")
	spawn(t, "peek", "q", "--count=010", "--url", api).failsWith("--count", "leading zero")
	spawn(t, "migrate", "--url", api).failsWith("--from")
	spawn(t, "status", "--url", strings.Replace(c.url("amqp"), "amqp", "http", 1)).failsWith("speaks AMQP")
	spawn(t, "status", "--url", strings.Replace(api, "http", "https", 1)).failsWith("does not speak TLS")
	spawn(t, "status", "--url", api+"/queues").failsWith("no management API")
	spawn(t, "status", "--url", strings.Replace(api, "//", "//admin:pass#word@", 1)).failsWith("percent-encoded")
	key := tempFileWith(t, "-----BEGIN ENCRYPTED PRIVATE KEY-----\n")
	spawn(t, "serve", "--tls-cert", key, "--tls-key", key).failsWith("passphrase")
}

func FuzzReadSettings(f *testing.F) {
	for _, seed := range []string{"a = b", "a = \"\\", "\ufeff[x]\r\n", "a = 1\na = 2", "\n\n="} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		file := tempFileWith(t, content)
		if _, err := readSettings(file); err != nil && err.Error() == "" {
			t.Error("an error says nothing")
		}
		if line, err := readLine(file); err == nil && (line == "" || strings.ContainsAny(line, "\r\n")) {
			t.Errorf("the line is %q", line)
		}
	})
}
