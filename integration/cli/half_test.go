package cli

import "testing"

func TestHalf(t *testing.T) {
	s, _ := start(t)
	s.run("declare exchange orders --type x-half-message --arg x-half-type=fanout --arg x-check-interval=3600000")
	s.run("declare queue q")
	s.run("bind orders q")
	for _, id := range []string{"a", "b", "c"} {
		s.run("publish orders key --message-id", id, "body-"+id)
	}
	s.has(s.run("half list orders"), "next_check_at", "body-a", "body-b")
	s.has(s.run("list exchanges"), "UNDECIDED")
	s.has(s.run("half rollback orders a"), "Rolled back 1.")
	s.has(s.run("half rollback orders a"), "Rolled back 0.", "that stands: rollback.")
	s.has(s.fails("half commit orders a"), "that stands: rollback")
	s.has(s.fails("half commit orders z"), `no half message with the id "z"`)
	s.has(s.run("half commit orders b"), "Committed 1.")
	s.run("publish orders key --header x-decision=commit --message-id c", "none")
	s.has(s.run("half list orders"), "No messages.")
	s.has(s.run("peek q"), "body-b", "body-c")
}
