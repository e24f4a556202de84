package management

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/broker"
)

// exportFile was exported by RabbitMQ 4.2.5.
const exportFile = "testdata/rabbitmq-export.json"

// sections returns the entries of an export, each as canonical JSON, in order.
func sections(export []byte) map[string][]string {
	all := map[string][]string{}
	for name, section := range decode[object](export) {
		entries, _ := section.([]any)
		for _, entry := range entries {
			all[name] = append(all[name], string(must(json.Marshal(entry))))
		}
		slices.Sort(all[name])
	}
	return all
}

func TestRabbitMQExportImports(t *testing.T) {
	e := settmqOnly(t)
	export := must(os.ReadFile(exportFile))
	for _, saved := range []string{string(export), "\ufeff" + strings.ReplaceAll(string(export), "\n", "\r\n")} {
		e.expect(204, "POST", "definitions", saved)
	}
	e.expect(204, "DELETE", "vhosts/{v}", nil)
	before := e.expect(200, "GET", "definitions", nil)
	e.server.Restart()
	e.sameJSON(e.expect(200, "GET", "definitions", nil), string(before))

	got, want := sections(before), sections(export)
	want["global_parameters"] = slices.DeleteFunc(want["global_parameters"], func(p string) bool { return strings.Contains(p, "internal_cluster_id") })
	e.equal(len(got["vhosts"]), len(want["vhosts"]))
	got["vhosts"] = want["vhosts"] // ours also has the metadata at the top
	e.equal(got, want)

	e.vhost = "shop"
	e.as("alice", "wonderland").expect(200, "GET", "users", nil)
	e.equal(must(e.api.GetVhost("shop")).Description, "Caisse für Läden")
	e.equal(must(e.api.GetClusterName()).Name, "shop-cluster")
	ch := e.as("bob", "builder").channel()
	e.equal(send(ch, "events", "order.new", text("o")), true)
	e.equal(send(ch, "by-header", "", amqp.Publishing{Headers: amqp.Table{"rate": 2.0}, Body: []byte("h")}), true)
	e.equal(e.drain(ch, "orders"), []string{"o"})
	e.equal(e.drain(e.channel(), "audit"), []string{"h"})
}

// Against RabbitMQ this moves a vhost from settmq to there, and back.
func TestExportImportsElsewhere(t *testing.T) {
	e, own := newEnv(t), newOwn(t)
	own.expect(204, "POST", "definitions", string(must(os.ReadFile(exportFile))))
	export := own.expect(200, "GET", "definitions/shop", nil)
	e.expect(204, "POST", "definitions/{v}", string(export))
	own.expect(204, "POST", "definitions/{v}", string(e.expect(200, "GET", "definitions/{v}", nil)))
	e.equal(sections(own.expect(200, "GET", "definitions/{v}", nil)), sections(export))
}

func TestInvalidDefinitionsChangeNothing(t *testing.T) {
	e := settmqOnly(t)
	before := e.expect(200, "GET", "definitions", nil)
	for _, c := range []struct{ section, entry, want string }{
		{"users", `{"name":"u","password_hash":"<hash>"}`, "users[3]: the password hash is not base64"},
		{"users", `{"name":"","tags":[]}`, "users[3]: the name is empty"},
		{"vhosts", `{"name":"v","default_queue_type":"fast"}`, "vhosts[2]: unsupported default queue type"},
		{"permissions", `{"user":"nobody","vhost":"shop","configure":"","write":"","read":""}`, "permissions[4]: user 'nobody' not found"},
		{"permissions", `{"user":"bob","vhost":"shop","configure":"(","write":"","read":""}`, "permissions[4]: configure: invalid regular expression"},
		{"policies", `{"vhost":"shop","name":"p","pattern":"","definition":{"max-lenght":1}}`, `policies[1]: "max-lenght" is not`},
		{"exchanges", `{"vhost":"shop","name":"x","type":"topci"}`, "exchanges[3]: unknown exchange type 'topci'"},
		{"queues", `{"vhost":"none","name":"q"}`, "queues[2]: vhost none not found"},
		{"queues", `{"vhost":"shop","name":"q","durable":"yes"}`, "queues[2]: durable must be true or false"},
		{"queues", `{"vhost":"shop","name":"q","arguments":{"x-expires":0}}`, "queues[2]: invalid arg 'x-expires'"},
		{"parameters", `{"vhost":"shop","component":"vhost-limits","name":"limits","value":{"max-queues":1}}`, "queues[1]: cannot declare queue"},
		{"bindings", `{"vhost":"shop","source":"events","destination":"none","destination_type":"queue"}`, "bindings[4]: no queue 'none'"},
		{"bindings", `{"vhost":"shop","source":"amq.match","destination":"audit","destination_type":"queue","arguments":{"x-match":"most"}}`, "bindings[4]: "},
	} {
		file := decode[object](must(os.ReadFile(exportFile)))
		file[c.section] = append(file[c.section].([]any), json.RawMessage(c.entry))
		if reason := decode[object](e.expect(400, "POST", "definitions", file))["reason"].(string); !strings.HasPrefix(reason, c.want) {
			t.Errorf("%s: got %q, want %q", c.entry, reason, c.want)
		}
		e.sameJSON(e.expect(200, "GET", "definitions", nil), string(before))
	}
	for body, want := range map[string]string{"{\n\n,}": "line 3", "[]": "expected a JSON object", `{"name":"app"}`: "no definitions", "{\"\xe4\":1}": "not UTF-8"} {
		if answer := string(e.expect(400, "POST", "definitions", body)); !strings.Contains(answer, want) {
			t.Errorf("%q: got %s, want %q", body, answer, want)
		}
	}
}

func TestWhatIsLeftOutIsReported(t *testing.T) {
	e := settmqOnly(t)
	e.declare("existing", nil)
	answer := decode[struct {
		Skipped []struct{ Entry, Reason string }
	}](e.expect(200, "POST", "definitions/{v}", `{
		"parameters": [{"component":"shovel","name":"s","value":{}}],
		"policies": [{"name":"ha","pattern":"","definition":{"ha-mode":"all"}}, {"name":"mixed","pattern":"","definition":{"ha-mode":"all","max-length":1}}],
		"exchanges": [{"name":"x","type":"x-recent-history"}],
		"queues": [{"name":"q"}, {"name":"existing","durable":false}],
		"bindings": [{"source":"x","destination":"q","destination_type":"queue"}],
		"queus": [{"name":"mistyped"}]}`))
	var entries []string
	for _, s := range answer.Skipped {
		entries = append(entries, s.Entry)
	}
	e.equal(entries, []string{"parameters[0]", "policies[0]", "policies[1]", "exchanges[0]", "bindings[0]", "queus", "queues[1]"})
	e.equal(slices.Collect(maps.Keys(must(e.api.GetPolicy(e.vhost, "mixed")).Definition)), []string{"max-length"})
	e.equal(must(e.api.GetQueue(e.vhost, "q")).Durable, true)
}

func TestDefinitionsAtStart(t *testing.T) {
	if external() {
		t.Skip("starts brokers of its own")
	}
	t.Parallel()
	dir := t.TempDir()
	start := func(definitions string) (*broker.Broker, error) {
		file := filepath.Join(dir, "definitions.json")
		must(0, os.WriteFile(file, []byte(definitions), 0o600))
		return broker.Start(broker.Config{DataDir: filepath.Join(dir, "data"), AMQPAddr: "127.0.0.1:0", HTTPAddr: "127.0.0.1:0", Definitions: file})
	}
	if _, err := start(`{"queues":[{"vhost":"none","name":"q"}]}`); err == nil || !strings.Contains(err.Error(), "queues[0]: vhost none not found") {
		t.Fatalf("a bad file: got %v", err)
	}
	for range 2 {
		b := must(start(`{"users":[{"name":"ops","password":"p","tags":"administrator"}],"queues":[{"vhost":"/","name":"q"}]}`))
		e := (&env{t: t, http: b.HTTPURL()}).as("ops", "p")
		e.sameJSON(e.expect(200, "GET", "users?columns=name", nil), `[{"name":"ops"}]`)
		e.expect(200, "GET", "queues/%2F/q", nil)
		e.ok(b.Close())
	}

	dir = t.TempDir()
	b := must(start(`{"vhosts":[{"name":"v"}]}`))
	e := (&env{t: t, http: b.HTTPURL()}).as("guest", "guest")
	e.sameJSON(e.expect(200, "GET", "permissions?columns=vhost", nil), `[{"vhost":"/"},{"vhost":"v"}]`)
	e.ok(b.Close())
}

func TestDefinitionsFromADirectory(t *testing.T) {
	if external() {
		t.Skip("starts brokers of its own")
	}
	t.Parallel()
	dir := t.TempDir()
	write := func(name, text string) {
		must(0, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must(0, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	start := func() (*broker.Broker, error) {
		return broker.Start(broker.Config{InMemory: true, AMQPAddr: "127.0.0.1:0", HTTPAddr: "127.0.0.1:0", Definitions: dir})
	}
	must(0, must(start()).Close()) // an empty one

	write("10-queues.json", `{"queues":[{"vhost":"shop","name":"q"}],"policies":[{"vhost":"shop","name":"p","pattern":"","definition":{"max-length":1}}]}`)
	write("20-vhosts", `{"vhosts":[{"name":"shop"}],"policies":[{"vhost":"shop","name":"p","pattern":"","definition":{"max-length":2}}]}`)
	write("30-none.json", `{}`)
	write(".20-vhosts.swp", "not JSON")
	write("old/queues.json", "not JSON")
	write("..data/users.json", `{"users":[{"name":"ops","password":"p","tags":"administrator"}]}`)
	if os.Symlink(filepath.Join("..data", "users.json"), filepath.Join(dir, "users.json")) != nil {
		t.Skip("needs symbolic links")
	}
	b := must(start())
	e := (&env{t: t, http: b.HTTPURL()}).as("ops", "p")
	e.sameJSON(e.expect(200, "GET", "queues?columns=name,effective_policy_definition", nil), `[{"name":"q","effective_policy_definition":{"max-length":2}}]`)
	e.sameJSON(e.expect(200, "GET", "users?columns=name", nil), `[{"name":"ops"}]`)
	e.ok(b.Close())

	for text, want := range map[string]string{
		`{"queues":[{"vhost":"none","name":"q"}]}`: "40-bad.json: queues[0]: vhost none not found",
		`{"queues":[{"vhost":"shop"}]}`:            "40-bad.json: queues[0]: name is missing",
		"{\n,":                                     "40-bad.json: not JSON: line 2",
	} {
		write("40-bad.json", text)
		if _, err := start(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
