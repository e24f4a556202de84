package main

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/internal/record"
)

func TestRecordOfFlags(t *testing.T) {
	var lines []string
	walkCommands("settmq", newApp().Commands, nil, func(path string, _ []*cli.Command, flags []cli.Flag) {
		lines = append(lines, path)
		for _, f := range flags {
			for _, name := range f.Names() {
				lines = append(lines, path+" --"+name)
			}
			for _, variable := range f.(cli.DocGenerationFlag).GetEnvVars() {
				lines = append(lines, path+" $"+variable)
			}
		}
	})
	record.Check(t, "flags.txt", lines)
}

func TestConfigurationPageHasEveryFlagAndDefault(t *testing.T) {
	page, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	oauthPage, err := os.ReadFile("../../docs/oauth.md")
	if err != nil {
		t.Fatal(err)
	}
	documented := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `--([a-z-]+)` \\|([^|]*)\\|").FindAllStringSubmatch(string(page), -1) {
		documented[row[1]] = strings.Trim(row[2], " `")
	}
	for _, f := range serveCommand().Flags {
		name, want := f.Names()[0], ""
		if f.(cli.CategorizableFlag).GetCategory() == "OAuth 2:" { // its page shortens the names that share a row
			if !strings.Contains(string(oauthPage), "-"+strings.TrimPrefix(name, "oauth-")+"`") {
				t.Errorf("--%s is not documented", name)
			}
			continue
		}
		if f := f.(cli.DocGenerationFlag); f.TakesValue() {
			want = strings.Trim(f.GetDefaultText(), `"`)
		}
		if got, ok := documented[name]; !ok || got != want {
			t.Errorf("--%s has the default %q; documented: %v, with %q", name, want, ok, got)
		}
		delete(documented, name)
	}
	for name := range documented {
		t.Errorf("--%s is documented, but is no flag", name)
	}
}

func TestBashCompletion(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("needs bash")
	}
	for typed, want := range map[string]string{
		"settmq ser":                       "serve",
		"settmq serve --in-memory --data":  "--data-dir",
		"settmq declare qu":                "queue",
		"settmq delete queue orders --if-": "--if-empty --if-unused",
	} {
		script := bashCompletion(newApp()) + "COMP_WORDS=(" + typed + `); COMP_CWORD=$((${#COMP_WORDS[@]}-1)); _settmq; echo "${COMPREPLY[*]}"`
		out, err := exec.Command("bash", "-c", script).CombinedOutput()
		if got := strings.TrimSpace(string(out)); err != nil || got != want {
			t.Errorf("%q completes to %q (%v), want %q", typed, got, err, want)
		}
	}
}
