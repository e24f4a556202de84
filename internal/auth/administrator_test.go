package auth

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/settmq/settmq/persistence"
)

// A change is refused exactly if it would leave nobody to log in as an
// administrator, and then nothing of it is done.
func TestAnAdministratorAlwaysRemains(t *testing.T) {
	users, _ := loadUsers(t, persistence.NewMemory())
	random, names := rand.New(rand.NewPCG(1, 0)), []string{"a", "b", "c"}
	passwords := []Password{HashPassword("p"), HashPassword("p"), {}, {Algorithm: SHA256, Hash: []byte("placeholder")}}
	tags := [][]string{{Administrator}, {"monitoring", Administrator}, {"policymaker"}}
	canAdminister := func(all map[string]*User) bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(all)), func(u *User) bool { return u.Password.Matches("p") && u.HasTag(Administrator) })
	}
	model, refusals := map[string]*User{}, 0
	for step := range 2000 {
		drafts := map[string]*User{}
		var name string
		for range 1 + random.IntN(2) {
			name = names[random.IntN(len(names))]
			drafts[name] = &User{Name: name, Password: passwords[random.IntN(len(passwords))], Tags: tags[random.IntN(len(tags))]}
		}
		next := maps.Clone(model)
		var err error
		switch choice := random.IntN(3); {
		case choice == 0 && model[name] != nil:
			delete(next, name)
			err = users.Delete(name)
		case choice == 1:
			err = users.Update(name, func(u *User, _ bool) error {
				*u, next[name] = *drafts[name], u
				return nil
			})
		default:
			maps.Copy(next, drafts)
			err = users.Put(drafts)
		}
		if want := canAdminister(model) && !canAdminister(next); (err != nil) != want {
			t.Fatalf("step %d: got %v, want refused to be %t", step, err, want)
		}
		if err == nil {
			model = next
		} else {
			refusals++
		}
		for _, name := range names {
			if users.Get(name) != model[name] {
				t.Fatalf("step %d: user %s is %+v, want %+v", step, name, users.Get(name), model[name])
			}
		}
	}
	if refusals == 0 {
		t.Error("no change was refused")
	}
}
