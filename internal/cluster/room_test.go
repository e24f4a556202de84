package cluster

import (
	"testing"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
)

func TestTheBrokerHasTheRoomOfTheMemberWithTheLeast(t *testing.T) {
	const mib = 1 << 20
	k := &core{
		self: identity{ID: 1}, tuning: defaultTuning(), timing: timing(DefaultElectionTimeout), now: func() time.Duration { return 0 },
		log: new(raftLog), peers: map[uint64]*peer{}, leadership: new(leadership),
		measure: func() diskRoom { return diskRoom{1000 * mib, 256 * mib} },
	}
	k.assembler.at.Roster.Members = []member{{ID: 1}, {ID: 2}, {ID: 3}}
	for i := range uint64(10) {
		k.log.append(new(round), []*pb.Entry{{Index: new(i + 1), Data: make([]byte, mib-slotWeight)}})
	}
	k.applied, k.logged, k.stored = 10, 10, 10
	expect := func(what string, sixteenths, want int64) {
		t.Helper()
		k.shareRoom()
		if got := (&Leadership{leadership: k.leadership}).Room(sixteenths); got != want*mib {
			t.Errorf("%s, the room is %d MiB, want %d", what, got/mib, want)
		}
	}
	expect("with the others down", 0, 500)
	k.receiveNote(2, note{Disk: &diskNote{diskRoom{100 * mib, 64 * mib}, 10, 10}})
	expect("with a smaller follower", 0, 50)
	expect("with a quarter of its margin", 4, 58)
	k.receiveNote(2, note{Disk: &diskNote{diskRoom{100 * mib, 64 * mib}, 6, 2}})
	expect("with 4 entries to log and 8 to store", 0, 44)

	away := tracker.Progress{Match: 3}
	if floor := k.floorFor(3, away); floor != 3 {
		t.Errorf("the log is cut at %d although there is room", floor)
	}
	k.receiveNote(2, note{Disk: &diskNote{diskRoom{0, 64 * mib}, 10, 10}})
	if floor := k.floorFor(3, away); floor != 10 {
		t.Errorf("on a full disk, the log after %d is kept for a member that is down", floor)
	}
}
