package cluster

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/settmq/settmq/persistence"
)

// trio is three members in this process, which talk over loopback.
type trio struct {
	t       *testing.T
	configs [3]Config
	tunings [3]tuning
	nodes   [3]*Cluster
}

// newTrio starts none of them.
func newTrio(t *testing.T) *trio {
	secret := filepath.Join(t.TempDir(), "secret")
	check(t, os.WriteFile(secret, []byte("a secret for one test only"), 0o600))
	key, err := LoadKey(secret)
	check(t, err)
	tr, peers := &trio{t: t}, map[string]string{}
	for i := range tr.configs {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		name := fmt.Sprint("n", i+1)
		peers[name], tr.tunings[i] = l.Addr().String(), defaultTuning()
		tr.configs[i] = Config{Name: name, Peers: peers, Key: key, Store: persistence.NewMemory(), Listener: l, Count: func(int) {}}
	}
	t.Cleanup(func() {
		for i := range tr.nodes {
			tr.stop(i)
		}
	})
	return tr
}

func (tr *trio) start(nodes ...int) {
	for _, i := range nodes {
		config := &tr.configs[i]
		var err error
		if config.Listener == nil {
			config.Listener, err = net.Listen("tcp", config.Peers[config.Name])
			check(tr.t, err)
		}
		tr.nodes[i], err = start(*config, tr.tunings[i])
		check(tr.t, err)
	}
}

func (tr *trio) stop(i int) {
	if tr.nodes[i] != nil {
		check(tr.t, tr.nodes[i].Close())
		tr.nodes[i], tr.configs[i].Listener = nil, nil
	}
}

func (tr *trio) eventually(what string, holds func() bool) {
	tr.t.Helper()
	for began := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			tr.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// lead returns a leadership, which the caller closes, and the node that has it.
func (tr *trio) lead() (t *Leadership, leader int) {
	tr.t.Helper()
	now, cancel := context.WithCancel(context.Background())
	cancel()
	tr.eventually("a node leads", func() bool {
		leader = (leader + 1) % len(tr.nodes)
		if node := tr.nodes[leader]; node != nil {
			t, _ = node.Lead(now)
		}
		return t != nil
	})
	return t, leader
}

// put commits a key, and waits until every running node has it.
func (tr *trio) put(key, value string) {
	tr.t.Helper()
	tr.eventually("a commit succeeds", func() bool {
		t, _ := tr.lead()
		defer func() { check(tr.t, t.Close()) }()
		return write(t, persistence.Write{Key: []byte(key), Value: []byte(value)}) == nil
	})
	for _, node := range tr.nodes {
		tr.eventually("every node has "+key, func() bool {
			if node == nil {
				return true
			}
			got, _ := node.Get([]byte(key))
			return string(got) == value
		})
	}
}
