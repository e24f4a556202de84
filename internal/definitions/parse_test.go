package definitions

import (
	"encoding/json"
	"strings"
	"testing"
)

func valuesIn(v any) (n int) {
	switch v := v.(type) {
	case []any:
		for _, item := range v {
			n += 1 + valuesIn(item)
		}
	case map[string]any:
		for _, member := range v {
			n += 1 + valuesIn(member)
		}
	}
	return n
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		`{"rabbit_version":"3.8.0","queues":[{"vhost":"/","name":"q\\","arguments":{"x-cache-ttl":"\",","x-max-age":[1,[2]]}}]}`,
		`{"users":[{"name":"u","password_hash":" AAAA","administrator":true,"permissions":{"/":{"configure":"","write":"","read":""}}}]}`,
		`{"policies":[{"vhost":"/","name":"p","pattern":"","priority":1.5e0,"definition":{"ha-mode":"all","delayed-retry-type":"all"}}]}`,
		`{"policies":[{"vhost":"/","name":"p","pattern":"","definition":[["max-length",1],[null,2],["a",null],null]}]}`,
		"\ufeff" + `{"vhosts":[{"name":"v","metadata":[ ]}],"global_parameters":[{"name":"n","value":null}],"payload":"a\u00e4"}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		before := string(data)
		if d, _, err := Parse(data, ""); (d == nil) == (err == nil) || string(data) != before {
			t.Fatalf("got %v, %v, and the text is now %q", d, err, data)
		}
		var members map[string]any
		o, err := Decode(data)
		if err != nil || json.Unmarshal(data, &members) != nil {
			return
		}
		if counted, has := CountValues(data), valuesIn(members); counted < has {
			t.Fatalf("counted %d values of %d", counted, has)
		}
		for name, member := range members {
			if text, ok := member.(string); ok && string(o.Bytes(name)) != text {
				t.Fatalf("%s is %q, not %q", name, o.Bytes(name), text)
			}
		}
	})
}

func TestWholeNumbers(t *testing.T) {
	for text, want := range map[string]int64{`7`: 7, `"7"`: 7, `7.0`: 7, `-7e2`: -700, `9223372036854775807`: 1<<63 - 1} {
		if o := (&Object{members: map[string]span{"n": span(text)}}); o.Int("n") != want || o.Err() != nil {
			t.Errorf("%s: got %d, %v", text, o.Int("n"), o.Err())
		}
	}
	for _, text := range []string{`7.5`, `1e30`, `9223372036854775808`, `"NaN"`, `"0x10"`, `"null"`, `""`, `true`} {
		o := &Object{members: map[string]span{"n": span(text)}}
		if n := o.Int("n"); o.Err() == nil {
			t.Errorf("%s was taken for %d", text, n)
		}
	}
}

func TestATableOfTooManyValuesIsRefused(t *testing.T) {
	_, _, err := Parse([]byte(`{"queues":[{"name":"q","arguments":{"a":[`+strings.Repeat("1,", MaxValues)+`1]}}]}`), "v")
	if err == nil || !strings.Contains(err.Error(), "queues[0]: arguments: it has about") {
		t.Errorf("got %v", err)
	}
}
