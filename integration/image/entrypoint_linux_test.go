package image

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// start runs the entry point as a user other than root, with its paths below a new directory. A word of
// setUp is a variable, a file that exists after +, or else the target of a mount.
func start(t *testing.T, setUp string, args ...string) string {
	t.Helper()
	root := t.TempDir()
	write := func(name, text string) {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	rooted := strings.NewReplacer("/var/lib/", root+"/var/lib/", "/proc/self/", root+"/", "$EUID", "1000").Replace
	script, err := os.ReadFile("../../packaging/image/docker-entrypoint.sh")
	if err != nil {
		t.Fatal(err)
	}
	write("entry", rooted(string(script)))
	write("settmq", "#!/bin/sh\n[ \"$*\" != 'help echo' ] && echo \"$SETTMQ_DATA_DIR $*\"")

	env := []string{"PATH=" + root + ":" + os.Getenv("PATH"), rooted("SETTMQ_DATA_DIR=/var/lib/settmq/.")}
	var mounts strings.Builder
	for _, volume := range []string{"/var/lib/rabbitmq", "/var/lib/settmq"} {
		fmt.Fprintf(&mounts, "1 1 8:1 /docker/volumes/%064x/_data %s rw\n", 1, rooted(volume))
	}
	for word := range strings.FieldsSeq(setUp) {
		switch {
		case strings.Contains(word, "="):
			env = append(env, word)
		case word[0] == '+':
			write(word[1:], "")
		default:
			fmt.Fprintf(&mounts, "1 1 8:1 /docker/volumes/data/_data %s rw\n", rooted(word))
		}
	}
	write("mountinfo", mounts.String())
	cmd := exec.Command("bash", append([]string{filepath.Join(root, "entry")}, args...)...)
	if cmd.Err != nil {
		t.Skip("it needs bash")
	}
	cmd.Env = env
	out, err := cmd.CombinedOutput()
	return strings.ReplaceAll(fmt.Sprint(strings.TrimSpace(string(out)), " ", err), root, "")
}

func TestTheDataGoesToTheUsersVolume(t *testing.T) {
	const usual, ours, node = "/var/lib/rabbitmq/mnesia/settmq", "/var/lib/settmq", "/var/lib/rabbitmq/mnesia/rabbit@a"
	for setUp, want := range map[string]string{
		"":                                 usual,
		"/var/lib/rabbitmq":                usual,
		"/var/lib/rabbitmq/mnesia " + ours: usual,
		ours:                               ours,
		ours + " +" + usual + "/MANIFEST":  usual,
		"/var/lib/rabbitmq +" + ours + "/MANIFEST":   ours,
		ours + " /var/lib/rabbitmq/definitions.json": ours,
		node: node + "/settmq",
		node + " " + node + "-plugins-expand " + ours: node + "/settmq",
		"RABBITMQ_MNESIA_BASE=/data " + ours:          "/data/settmq",
		"RABBITMQ_MNESIA_DIR=/data/n":                 "/data/n/settmq",
		"SETTMQ_DATA_DIR=/d /bitnami":                 "/d",
	} {
		if got := start(t, setUp); got != want+" serve <nil>" {
			t.Errorf("with %q it runs %q, want %s", setUp, got, want)
		}
	}
	for setUp, want := range map[string]string{
		"+" + ours + "/MANIFEST +" + usual + "/MANIFEST": "both",
		node + " " + node + "b":                          "several nodes",
		"/bitnami/rabbitmq/mnesia":                       "another image",
	} {
		if got := start(t, setUp); !strings.Contains(got, want) || !strings.HasSuffix(got, "SETTMQ_DATA_DIR to the directory to use exit status 1") {
			t.Errorf("with %q it says %q", setUp, got)
		}
	}
}

func TestItsArgumentsAreACommandOrAProgram(t *testing.T) {
	for args, want := range map[string]string{
		"rabbitmq-server --in-memory": "/d serve --in-memory", "config check": "/d config check", "settmq check": "/d check", "echo other": "other",
	} {
		if got := start(t, "SETTMQ_DATA_DIR=/d", strings.Fields(args)...); got != want+" <nil>" {
			t.Errorf("%q runs %q, want %q", args, got, want)
		}
	}
}
