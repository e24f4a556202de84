package node

import "testing"

func TestAPeersAlarmCapsTheRoom(t *testing.T) {
	var p peerRoom
	for _, step := range []struct {
		alarmed   bool
		own, want int64
	}{{false, 900, 900}, {true, 800, 0}, {true, 750, -50}, {true, 830, 30}, {false, 830, 830}, {true, -10, -10}} {
		p.note(step.alarmed, step.own)
		if p.cap(step.own) != step.want {
			t.Errorf("after %+v the room is %d", step, p.cap(step.own))
		}
	}
}
