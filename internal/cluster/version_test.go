package cluster

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestBothEndsChooseTheNewestCommonVersion(t *testing.T) {
	for _, c := range []struct {
		a, b    string
		want    int
		refusal string
	}{
		{`"Oldest":2,"Version":2`, `"Oldest":2,"Version":2`, 2, ""},
		{`"Oldest":2,"Version":2`, `"Oldest":2,"Version":3,"Later":true`, 2, ""},
		{`"Oldest":2,"Version":4`, `"Oldest":3,"Version":5`, 4, ""},
		{`"Oldest":2,"Version":2`, `"Oldest":3,"Version":4`, 0, "a speaks the cluster protocol up to version 2, and b only from version 3"},
		{`"Version":1`, `"Oldest":2,"Version":2`, 0, "a runs settmq 0.1.0 and b a later release"},
	} {
		var a, b hello
		check(t, json.Unmarshal([]byte(`{"Name":"a",`+c.a+`}`), &a))
		check(t, json.Unmarshal([]byte(`{"Name":"b",`+c.b+`}`), &b))
		for _, ends := range [][2]hello{{a, b}, {b, a}} {
			got, err := negotiate(ends[0], ends[1])
			if got != c.want || (err == nil) != (c.refusal == "") || !strings.Contains(fmt.Sprint(err), c.refusal) {
				t.Errorf("%s with %s: got %d and %v, want %d and %q", c.a, c.b, got, err, c.want, c.refusal)
			}
		}
	}
}

func TestALaterVersionIsRolledInNodeByNode(t *testing.T) {
	tr := newTrio(t)
	tr.start(0, 1, 2)
	tr.put("before", "kept")
	for i := range tr.nodes {
		tr.stop(i)
		tr.tunings[i].versions = versions{newestVersion, newestVersion + 1}
		tr.start(i)
		tr.put("upgraded", fmt.Sprint(i))

		want := newestVersion
		if i > 0 {
			want++
		}
		config := tr.configs[(i+2)%3]
		cn, _, err := tr.nodes[i].dial(t.Context(), config.Peers[config.Name], hello{Purpose: forAsking})
		check(t, err)
		cn.release()
		if cn.version != want {
			t.Errorf("node %d speaks version %d with the one before it, want %d", i, cn.version, want)
		}
	}
}
