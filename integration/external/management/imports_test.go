package management

import (
	"crypto/md5"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"hash"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// passwordHash is that of the password "secret".
func passwordHash(h hash.Hash) string {
	h.Write([]byte("saltsecret"))
	return base64.StdEncoding.EncodeToString(h.Sum([]byte("salt")))
}

type importCase struct {
	name string
	// file is the members of a definitions file. In it and in path, {v} is the
	// vhost, {in} the member that names it, and {u} a user.
	file string
	// skipped is part of what settmq reports. RabbitMQ reports nothing.
	skipped string
	// The answer at path is want, or with no want the user logs in there.
	path, want string
}

func queueWith(arguments string) string {
	return `"queues":[{{in},"name":"q","durable":true,"arguments":{` + arguments + `}}]`
}

const typeOfQueue = "queues/{v}/q?columns=type"

var importCases = []importCase{
	{"undefined type", queueWith(`"x-queue-type":"undefined"`), "", typeOfQueue, `{"type":"classic"}`},
	{"deduplication as text", queueWith(`"x-message-deduplication":"true"`), "", typeOfQueue, `{"type":"classic"}`},
	{"senseless deduplication", queueWith(`"x-message-deduplication":"yes"`), "x-message-deduplication", typeOfQueue, `{"type":"classic"}`},
	{"cache with no deduplication", queueWith(`"x-cache-ttl":1000`), "", typeOfQueue, `{"type":"classic"}`},
	{"cache of no time", queueWith(`"x-cache-ttl":0`), "x-cache-ttl", typeOfQueue, `{"type":"classic"}`},
	{"unknown locator", queueWith(`"x-queue-leader-locator":"min-masters"`), "x-queue-leader-locator", typeOfQueue, `{"type":"classic"}`},
	{"half a retry", queueWith(`"x-queue-type":"quorum","x-delayed-retry-min":5`), "x-delayed-retry-min", typeOfQueue, `{"type":"quorum"}`},
	{"quorum queue that is not durable", `"queues":[{{in},"name":"q","durable":false,"arguments":{"x-queue-type":"quorum"}}]`, "must be durable", "queues/{v}", `[]`},
	{"alternate exchange as a number", `"exchanges":[{{in},"name":"x","type":"topic","arguments":{"alternate-exchange":5}}]`,
		"alternate-exchange", "exchanges/{v}/x?columns=type", `{"type":"topic"}`},
	{"binding from the default exchange", queueWith("") + `,"bindings":[{{in},"source":"","destination":"q","destination_type":"queue","routing_key":"k"}]`,
		"default exchange", typeOfQueue, `{"type":"classic"}`},

	{"placeholder hash", `"users":[{"name":"{u}","password_hash":"CHANGEME","tags":""}]`,
		"cannot log in", "users/{u}?columns=password_hash", `{"password_hash":"CHANGEME"}`},
	{"unknown algorithm", `"users":[{"name":"{u}","password_hash":"AAAA","hashing_algorithm":"own_module","tags":""}]`,
		"own_module", "users/{u}?columns=hashing_algorithm", `{"hashing_algorithm":"own_module"}`},
	{"padded hash", `"users":[{"name":"{u}","password_hash":" ` + passwordHash(sha256.New()) + ` \n","tags":"management"}]`, "", "whoami", ""},
	{"hash from before 3.6", `"rabbit_version":"3.5.7","users":[{"name":"{u}","password_hash":"` + passwordHash(md5.New()) + `","tags":"management"}]`, "", "whoami", ""},
	{"administrator", `"users":[{"name":"{u}","password":"secret","administrator":true}]`, "", "users", ""},
	{"no administrator", `"users":[{"name":"{u}","password":"secret","administrator":false}]`, "", "users/{u}?columns=tags", `{"tags":[]}`},
	{"tags win", `"users":[{"name":"{u}","password":"secret","administrator":true,"tags":[" management"]}]`, "", "users/{u}?columns=tags", `{"tags":["management"]}`},
	{"permissions in a user", `"users":[{"name":"{u}","password":"secret","tags":"","permissions":{"{v}":{"configure":"c","write":"w","read":"r"}}}]`,
		"", "users/{u}/permissions?columns=write", `[{"write":"w"}]`},

	{"priority with a point", `"policies":[{{in},"name":"p","pattern":"","priority":1.0,"definition":{"max-length":1}}]`,
		"", "policies/{v}/p?columns=priority", `{"priority":1}`},
	{"priority with an exponent", `"parameters":[{{in},"component":"operator_policy","name":"p",
		"value":{"pattern":"","apply-to":"queues","priority":1e2,"definition":{"max-length":1}}}]`, "", "operator-policies/{v}/p?columns=priority", `{"priority":100}`},
	{"priority with a fraction", `"policies":[{{in},"name":"p","pattern":"","priority":1.5,"definition":{"max-length":1}}]`,
		"rounded to 2", "policies/{v}/p?columns=name", `{"name":"p"}`},
	{"cluster size of 0", `"policies":[{{in},"name":"p","pattern":"","priority":0,"definition":{"initial-cluster-size":0}}]`,
		"", "policies/{v}/p?columns=name", `{"name":"p"}`},

	{"empty description as a list", `"vhosts":[{"name":"{v}","metadata":{"description":[],"tags":["a"]}}]`, "", "vhosts/{v}?columns=tags", `{"tags":["a"]}`},
	{"nothing", ``, "", "queues/{v}", `[]`},
}

func TestWhatRabbitMQImportsIsImported(t *testing.T) {
	t.Parallel()
	for _, c := range importCases {
		t.Run(c.name, func(t *testing.T) {
			e, user := newEnv(t), "user-"+rand.Text()[:10]
			t.Cleanup(func() { e.call("DELETE", "users/"+user, nil) })
			file := strings.NewReplacer("{in}", `"vhost":"`+e.vhost+`"`, "{v}", e.vhost, "{u}", user).Replace("{" + c.file + "}")
			if external() || c.skipped == "" {
				e.expect(204, "POST", "definitions", file)
			} else if answer := string(e.expect(200, "POST", "definitions", file)); !strings.Contains(answer, c.skipped) {
				t.Errorf("got %s, want %q in it", answer, c.skipped)
			}
			if path := strings.ReplaceAll(c.path, "{u}", user); c.want == "" {
				e.as(user, "secret").expect(200, "GET", path, nil)
			} else {
				e.sameJSON(e.expect(200, "GET", path, nil), c.want)
			}
		})
	}
}

// RabbitMQ imports this vhost too, but can then declare no queue in it.
func TestAModulesNameIsAQueueType(t *testing.T) {
	e := settmqOnly(t)
	e.expect(204, "POST", "definitions", fmt.Sprintf(`{"vhosts":[{"name":%q,"metadata":{"default_queue_type":"rabbit_quorum_queue"}}]}`, e.vhost))
	e.declare("q", nil)
	e.sameJSON(e.expect(200, "GET", typeOfQueue, nil), `{"type":"quorum"}`)
}

func TestPutUserTakesWhatAFileDoes(t *testing.T) {
	e, user := newEnv(t), "user-"+rand.Text()[:10]
	t.Cleanup(func() { e.call("DELETE", "users/"+user, nil) })
	e.expect(201, "PUT", "users/"+user, fmt.Sprintf(`{"password_hash":"CHANGEME","administrator":true,"permissions":{%q:%s}}`, e.vhost, permissionBody))
	e.sameJSON(e.expect(200, "GET", "users/"+user+"?columns=tags", nil), `{"tags":["administrator"]}`)
	e.sameJSON(e.expect(200, "GET", "users/"+user+"/permissions?columns=read", nil), `[{"read":".*"}]`)
	e.as(user, "CHANGEME").expect(401, "GET", "whoami", nil)
}

// TestExportsOfEveryVersion imports one shop as each version of RabbitMQ exports
// it. testdata/exports/README.md says where the files come from.
func TestExportsOfEveryVersion(t *testing.T) {
	t.Parallel()
	files := must(filepath.Glob("testdata/exports/*.json"))
	if len(files) == 0 {
		t.Fatal("no exports")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			e, export := settmqOnly(t), must(os.ReadFile(file))
			status, answer := e.call("POST", "definitions", string(export))
			if status != 200 && status != 204 {
				t.Fatalf("got %d %s", status, answer)
			}
			if strings.Contains(string(answer), "amq.rabbitmq.log") {
				t.Errorf("RabbitMQ's own exchange is reported: %s", answer)
			}
			e.vhost = "shop"
			ann := e.as("ann", "secret")
			ann.expect(200, "GET", "users", nil)
			e.as("certificate", "").expect(401, "GET", "whoami", nil)

			type named struct{ VHost, Name string }
			queues := decode[[]named](e.expect(200, "GET", "queues", nil))
			for _, q := range decode[struct{ Queues []named }](export).Queues {
				e.equal(slices.Contains(queues, q), true)
			}
			for queue, typ := range map[named]string{{"shop", "payments"}: "quorum", {"shop", "log"}: "stream"} {
				if strings.Contains(string(export), `"`+typ+`"`) {
					e.equal(must(e.api.GetQueue(queue.VHost, queue.Name)).Type, typ)
				}
			}
			if status, limited := e.call("GET", "queues/shop/limited?columns=delivery_limit", nil); status == 200 {
				e.sameJSON(limited, `{}`) // RabbitMQ ignored that classic queue's limit
			}
			ch := ann.channel()
			e.equal(send(ch, "events", "order.new", text("o")), true)
			e.equal(e.drain(ch, "orders"), []string{"o"})
			if strings.Contains(string(export), "max-length") { // 3.0 had no such policy
				e.equal(must(e.api.GetQueue("shop", "orders")).Policy, "limit")
			}
			if strings.Contains(string(export), "delayed-retry-type") {
				e.sameJSON(e.expect(200, "GET", "queues/shop/payments?columns=effective_policy_definition", nil), `{"effective_policy_definition":{
					"consumer-disconnected-timeout":60000,"message-ttl":86400000,
					"delayed-retry-type":"all","delayed-retry-min":1000,"delayed-retry-max":60000}}`)
			}
		})
	}
}
