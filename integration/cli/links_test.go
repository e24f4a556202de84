package cli

import (
	"strings"
	"testing"
)

func TestShovelAndFederationCommands(t *testing.T) {
	s, _ := start(t)
	far, server := start(t)
	shows := func(list, text string) {
		t.Helper()
		eventually(t, text, func() bool { return strings.Contains(strings.Join(strings.Fields(s.run("list", list)), " "), text) })
	}
	s.run("declare shovel in --src-queue there --dest-queue here --set dest-add-forward-headers=true --src-uri", server.URL())
	shows("shovels", "/ in running")
	far.run("publish", "", "there", "hello")
	shows("shovels", "here 1")
	s.has(s.run("peek here"), "hello", "x-shovelled")
	s.run("restart shovel in")
	s.run("delete shovel in")
	s.has(s.fails("restart shovel in"), "vhost / has no shovel in")
	s.has(s.fails("declare shovel s --dest-queue q"), "one of src-queue and src-exchange is needed")
	for _, ends := range []string{"--src-queue q", "--src-queue q --dest-queue q", "--src-exchange amq.fanout"} {
		s.has(s.fails("declare shovel s "+ends), "back to where it came from")
	}
	secret := strings.Replace(server.URL(), "guest:guest@", "guest:hunter2@", 1)
	for _, words := range []string{"declare shovel s " + secret, "declare shovel s --set=" + secret, "declare upstream " + secret + " a"} {
		if out := s.fails(words); strings.Contains(out, "hunter") || !strings.Contains(out, "guest:[redacted]@") {
			t.Errorf("%s: %s", words, out)
		}
	}

	s.run("declare upstream a", server.URL())
	s.run("declare upstream b --set exchange=other", server.URL())
	s.run("declare upstream-set both a b")
	s.run("declare policy p ^amq.topic$ --apply-to exchanges --set federation-upstream-set=both")
	var links []struct{ ID, Upstream string }
	eventually(t, "the links", func() bool {
		s.decode(&links, "list federation-links")
		return len(links) == 2
	})
	s.run("restart federation-link", links[1].ID)
	shows("federation-links", "running 0 "+links[1].ID)
	s.run("delete upstream b")
	s.run("delete upstream-set both")
	if out := far.run("list queues"); strings.Contains(out, "federation") {
		t.Errorf("a link has left its queue:\n%s", out)
	}
}
