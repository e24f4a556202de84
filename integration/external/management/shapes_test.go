package management

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const shapesFile = "testdata/rabbitmq-shapes.txt"

// shape is the JSON types that an answer has at each of its paths, such as
// "$[].queue.name". "status" holds the answer's status.
type shape map[string][]string

func (sh shape) add(path, typ string) {
	if !slices.Contains(sh[path], typ) {
		sh[path] = slices.Sorted(slices.Values(append(sh[path], typ)))
	}
}

func (p probe) verb() string { return cmp.Or(p.method, "GET") }

func (p probe) String() string { return strings.TrimSpace(p.verb() + " " + p.route + " " + p.with) }

// opaque are the paths under which names are data, or are Erlang's own.
var opaque = regexp.MustCompile(`\.(client_properties|socket_opts|ssl_opts|metrics_gc_queue_length|ra_open_file_metrics|ets_tables_memory|binary)$|(global_parameters|^\$)\[\]\.value$`)

func (s *scene) walk(sh shape, path string, v any) {
	switch v := v.(type) {
	case object:
		sh.add(path, "object")
		for name, member := range v {
			if name == s.values["node"] {
				name = "NODE"
			}
			if !opaque.MatchString(path) {
				s.walk(sh, path+"."+strings.ReplaceAll(name, " ", "·"), member)
			}
		}
	case []any:
		sh.add(path, "array")
		for _, item := range v {
			if label, own := s.label(item); own && !opaque.MatchString(path) {
				s.walk(sh, path+"["+label+"]", item)
			}
		}
	case json.Number:
		if _, err := v.Int64(); err == nil {
			sh.add(path, "int")
		} else {
			sh.add(path, "float")
		}
	case nil:
		sh.add(path, "null")
	default:
		sh.add(path, fmt.Sprintf("%T", v))
	}
}

// label tells the scene's queues apart, and leaves out what others have put on
// the broker.
func (s *scene) label(item any) (label string, own bool) {
	o, _ := item.(object)
	name, _ := o["name"].(string)
	in, placed := o["vhost"]
	if queue, ok := o["queue"].(object); ok {
		in, placed = queue["vhost"], true
	}
	if _, isVHost := o["metadata"]; isVHost {
		in, placed = name, true
	}
	if _, isParameter := o["value"]; isParameter && len(o) == 2 && name != "" {
		return "", name == s.values["name"]
	}
	if slices.Contains(sceneQueues, name) && o["durable"] != nil {
		label = name
	}
	return label, !placed || in == s.vhost
}

// observe sends every probe to a broker.
func observe(e *env) map[string]shape {
	s := newScene(e)
	s.awaitStatistics()
	shapes := map[string]shape{}
	for i, p := range slices.Concat(reads, changes) {
		if i == len(reads) {
			s.stop()
		}
		status, body := s.send(p)
		sh := shape{"status": {fmt.Sprint(status)}}
		var answer any
		decoder := json.NewDecoder(bytes.NewReader(body))
		decoder.UseNumber()
		if json.Valid(body) && decoder.Decode(&answer) == nil {
			s.walk(sh, "$", answer)
		}
		shapes[p.String()] = sh
	}
	return shapes
}

// writeShapes gives each probe a paragraph, and each of its objects a line.
func writeShapes(shapes map[string]shape) error {
	var text strings.Builder
	text.WriteString("The types in RabbitMQ's answers. TestAnswersHaveRabbitMQsShape writes this file; see doc.go.")
	for _, name := range slices.Sorted(maps.Keys(shapes)) {
		fmt.Fprintf(&text, "\n\n%s", name)
		lines := map[string]string{}
		for _, path := range slices.Sorted(maps.Keys(shapes[name])) {
			cut := strings.LastIndex(strings.TrimSuffix(path, ".rate"), ".") + 1
			lines[path[:cut]] += " " + path[cut:] + "=" + strings.Join(shapes[name][path], "|")
		}
		for _, parent := range slices.Sorted(maps.Keys(lines)) {
			fmt.Fprintf(&text, "\n  %s:%s", parent, lines[parent])
		}
	}
	return os.WriteFile(shapesFile, []byte(text.String()+"\n"), 0o644)
}

func readShapes() map[string]shape {
	shapes := map[string]shape{}
	text := strings.ReplaceAll(string(must(os.ReadFile(shapesFile))), "\r", "")
	for _, paragraph := range strings.Split(strings.TrimSpace(text), "\n\n")[1:] {
		lines := strings.Split(paragraph, "\n")
		sh := shape{}
		for _, line := range lines[1:] {
			parent, members, _ := strings.Cut(strings.TrimSpace(line), ": ")
			for member := range strings.FieldsSeq(members) {
				name, types, _ := strings.Cut(member, "=")
				sh[parent+name] = strings.Split(types, "|")
			}
		}
		shapes[lines[0]] = sh
	}
	return shapes
}

// TestAnswersHaveRabbitMQsShape holds settmq to every route of RabbitMQ's
// dispatcher: its status, and each field that RabbitMQ's answer has, with its
// type. It does not run in parallel, since it resets RabbitMQ's statistics.
func TestAnswersHaveRabbitMQsShape(t *testing.T) {
	var theirs map[string]shape
	if external() {
		theirs = observe(connect(t, nil, os.Getenv("AMQP_URL"), os.Getenv("MANAGEMENT_URL")))
		if os.Getenv("SETTMQ_RECORD") != "" {
			if err := writeShapes(theirs); err != nil {
				t.Fatal(err)
			}
		}
	} else {
		theirs = readShapes()
	}
	ours := observe(newOwn(t))
	used := map[*difference]bool{}
	for _, name := range slices.Sorted(maps.Keys(ours)) {
		if theirs[name] == nil {
			t.Errorf("%s is not in %s", name, shapesFile)
		}
		for _, path := range slices.Sorted(maps.Keys(theirs[name])) {
			want, got := theirs[name][path], ours[name][path]
			if fits(got, want) {
				continue
			}
			if d := intended(name, path); d != nil {
				used[d] = true
			} else {
				t.Errorf("%s: %s is %v, and on RabbitMQ %v", name, path, got, want)
			}
		}
	}
	for i := range differences {
		if d := &differences[i]; !used[d] && !external() {
			t.Errorf("this is no difference any more: %v", *d)
		}
	}
}

// fits reports whether a client that reads RabbitMQ's types can read ours.
func fits(got, want []string) bool {
	return len(got) > 0 && !slices.ContainsFunc(got, func(typ string) bool {
		return !slices.Contains(want, typ) && (typ != "int" || !slices.Contains(want, "float"))
	})
}

// difference is where an answer is not RabbitMQ's on purpose. Each is listed in
// docs/http-api.md.
type difference struct{ probe, path string } // regular expressions

var differences = []difference{
	// These arrays are empty.
	{`^GET /(deprecated-features|extensions)$`, `^\$\[\]`},
	{`^GET /feature-flags$`, `\.callbacks\[\]$`},
	{`^GET /nodes`, `\.(config|log)_files\[\]$`},
	{`^GET /overview$`, `\.sample_retention_policies\.\w+\[\]$`},

	{`^GET /queues`, `\.publishers$`},
	// RabbitMQ names a quorum queue's consumer though it is not a single active one.
	{`^GET /queues`, `(\[quorum\]|^\$)\.single_active_consumer_tag$`},
	// With no statistics RabbitMQ has stray nulls, and here the usual answer comes.
	{`disable_stats=true`, `\.(online|totals|type_specific|exclusive|effective_policy_definition)$`},
	{`^POST /queues/:vhost/:queue/actions$`, `^\$\.reason`},
}

func intended(probe, path string) *difference {
	for i, d := range differences {
		if must(regexp.MatchString(d.probe, probe)) && must(regexp.MatchString(d.path, path)) {
			return &differences[i]
		}
	}
	return nil
}

func TestProbesCoverRabbitMQsDispatcher(t *testing.T) {
	source := os.Getenv("RABBITMQ_SOURCE")
	if source == "" {
		t.Skip("needs RABBITMQ_SOURCE, a checkout of rabbitmq-server")
	}
	dispatcher := must(os.ReadFile(source + "/deps/rabbitmq_management/src/rabbit_mgmt_dispatcher.erl"))
	_, table, _ := strings.Cut(string(dispatcher), "\ndispatcher() ->")
	routes := regexp.MustCompile(`\{"(/[^"]*)",`).FindAllStringSubmatch(table, -1)
	if len(routes) == 0 {
		t.Fatal("the dispatcher has no routes")
	}
	for _, route := range routes {
		if !slices.ContainsFunc(slices.Concat(reads, changes), func(p probe) bool { return p.route == route[1] }) {
			t.Errorf("no probe for %s", route[1])
		}
	}
}
