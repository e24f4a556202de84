package cluster

// The versions of the cluster protocol that this release speaks.
//
// Each connection uses the newest version that both of its ends speak, which is
// conn.version. So that a release can be rolled in node by node, it goes on speaking
// the newest version of the release before it. A new field of a hello or a note needs
// no new version, nor does a new kind of frame between Raft's messages, since members
// ignore what they do not know. Anything that the other end must understand does, and is
// sent only on a connection of that version.
const (
	oldestVersion = 2
	newestVersion = 2
)

// versions is the range that a node speaks.
type versions struct {
	Oldest int `json:",omitempty"`
	// Newest goes by the name under which 0.1.0 looks for its only version, 1. That
	// release therefore refuses this one too.
	Newest int `json:"Version"`
}

// negotiate returns the version in which two nodes talk. Both ends come to the same
// answer, or to the same refusal.
func negotiate(a, b hello) (int, error) {
	if a.Newest > b.Newest {
		a, b = b, a
	}
	switch {
	case a.Newest >= b.Oldest:
		return a.Newest, nil
	case a.Newest == 1:
		return 0, refusal("%s runs settmq 0.1.0 and %s a later release, and these cannot be in one cluster; "+
			"stop all members, and start them on the later release", a.Name, b.Name)
	}
	return 0, refusal("%s speaks the cluster protocol up to version %d, and %s only from version %d; upgrade one release at a time",
		a.Name, a.Newest, b.Name, b.Oldest)
}
