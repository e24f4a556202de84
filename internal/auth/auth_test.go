package auth

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/pattern"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/persistence"
)

// RabbitMQ 4.2.5 made the first hash, and took the password for the others.
func TestRabbitMQsHashes(t *testing.T) {
	const password = "pässwörd 1"
	for algorithm, hash := range map[string]string{
		"":     "qsROfteuCZEUTebosgust6bgmosOLDS1gV4LdwmCL+HrGfTI",
		SHA512: "6HWtOJBKrWsO9m+Pm58oiCP96vNI65vq9t+wxJNK5NumooeePunHJegEHZkZDTQshD8X5x19Oh8oLv6RycMd7isOY2E=",
		MD5:    "9MP6D0lYuK43mUxDNpxTPEQiBtY=",
	} {
		p, err := ImportPassword(algorithm, hash)
		if err != nil || !p.Matches(password) || p.Matches(password+" ") || p.Matches("") {
			t.Errorf("%q: error %v, matches %t", algorithm, err, p.Matches(password))
		}
	}
}

func TestBadHashesAreRefused(t *testing.T) {
	for _, c := range [][3]string{
		{"bcrypt", "AAAA", `unknown hashing algorithm "bcrypt"`},
		{SHA256, "not base64!", "not base64"},
		{SHA512, "qsROfteuCZEUTebosgust6bgmosOLDS1gV4LdwmCL+HrGfTI", "has 36 bytes, but " + SHA512 + " makes 68"},
	} {
		if _, err := ImportPassword(c[0], c[1]); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%q: got %v", c, err)
		}
	}
}

func TestNoPasswordMatchesAnEmptyHash(t *testing.T) {
	if p, err := ImportPassword("", ""); err != nil || p.Matches("") || (Password{}).Matches("") {
		t.Errorf("error %v, matches %t", err, p.Matches(""))
	}
}

func TestHashesAreSalted(t *testing.T) {
	a, b := HashPassword("secret"), HashPassword("secret")
	if bytes.Equal(a.Hash, b.Hash) || !a.Matches("secret") || !b.Matches("secret") {
		t.Errorf("got %x and %x", a.Hash, b.Hash)
	}
}

func TestNamesInTopicPatternsAreLiteral(t *testing.T) {
	keys, err := pattern.Compile(`^{vhost}\.{username}$`)
	if err != nil {
		t.Fatal(err)
	}
	u := &User{Name: "a.*", Topics: map[string]map[string]TopicPermission{"(v": {"x": {Write: keys}}}}
	guard := u.TopicGuard(Write, reply.Exchange("(v", "x"))
	if own, other := guard.Check("(v.a.*"), guard.Check("(v.admin"); own != nil || other == nil {
		t.Errorf("its own key: %v; another user's: %v", own, other)
	}
}

func loadUsers(t *testing.T, store persistence.Store) (*Users, *commit.Committer) {
	t.Helper()
	j := commit.New(store, nil)
	t.Cleanup(func() { _ = j.Close() })
	users, err := Load(j, func(key []byte, err error) { t.Errorf("%q is damaged: %v", key, err) })
	if err != nil {
		t.Fatal(err)
	}
	return users, j
}

func TestUpdateIsAllOrNothingAndLeavesOldCopiesAlone(t *testing.T) {
	users, j := loadUsers(t, persistence.NewMemory())
	j.Enter()
	defer j.Leave()
	update := func(change func(*User), result error) error {
		return users.Update("u", func(u *User, _ bool) error { change(u); return result })
	}
	grant := func(u *User) {
		u.Permissions["v"], u.Topics["v"] = FullPermission(), map[string]TopicPermission{"x": {}}
	}
	if err := update(grant, nil); err != nil {
		t.Fatal(err)
	}
	before, version := users.Get("u"), users.Version()

	failed := update(func(u *User) { clear(u.Permissions); clear(u.Topics["v"]) }, errors.New("no"))
	tooLarge := update(func(u *User) { u.Tags = []string{strings.Repeat("t", commit.MaxRecordBytes)} }, nil)
	if failed == nil || tooLarge == nil || users.Get("u") != before || users.Version() != version {
		t.Errorf("refused updates (%v; %v) changed the user", failed, tooLarge)
	}

	users.ForgetVHost("v")
	if after := users.Get("u"); after.CheckVHost("v") == nil || len(after.Topics) != 0 || users.Version() == version {
		t.Errorf("rights outlive their vhost: %+v", after)
	}
	if before.CheckVHost("v") != nil || len(before.Topics["v"]) != 1 {
		t.Errorf("a user that was handed out changed: %+v", before)
	}
}
