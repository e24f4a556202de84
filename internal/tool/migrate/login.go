package migrate

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/tool/apiclient"
)

// keepLogin takes out of the definitions a user that would replace the login in
// use at the target, which the next run needs too.
func keepLogin(sections map[string]json.RawMessage, login *url.Userinfo) (skipped []apiclient.Skipped) {
	var users []json.RawMessage
	_ = json.Unmarshal(sections["users"], &users) // the target says what is wrong with them
	i := slices.IndexFunc(users, func(user json.RawMessage) bool { return replaces(user, login) })
	if i < 0 {
		return nil
	}
	sections["users"], _ = json.Marshal(slices.Delete(users, i, i+1)) // they were JSON a moment ago
	return []apiclient.Skipped{{
		Entry:  "user " + login.Username(),
		Reason: "this command logs in with it, so it keeps its password and tags here, which differ from the source's",
	}}
}

func replaces(user json.RawMessage, login *url.Userinfo) bool {
	var u struct {
		Name      string
		Hash      string          `json:"password_hash"`
		Algorithm string          `json:"hashing_algorithm"`
		Tags      json.RawMessage // a list, or in old versions a string
	}
	if json.Unmarshal(user, &u) != nil || u.Name != login.Username() {
		return false
	}
	password, _ := login.Password()
	theirs, err := auth.ImportPassword(u.Algorithm, u.Hash)
	tags := strings.FieldsFunc(string(u.Tags), func(r rune) bool { return strings.ContainsRune(`[]", `, r) })
	return err != nil || !theirs.Matches(password) || !slices.Contains(tags, auth.Administrator)
}

// addOwnUser creates a user for one migration. It gets rights in every vhost, and
// only the target knows it, so no other broker can be taken for that.
func addOwnUser(ctx context.Context, api *apiclient.Client) (*apiclient.Client, error) {
	name, password := "settmq-migrate-"+rand.Text()[:8], rand.Text()
	user := apiclient.Object{"password": password, "tags": auth.Administrator}
	if err := api.Do(ctx, http.MethodPut, apiclient.Path("users", name), user, nil); err != nil {
		return nil, fmt.Errorf("creating a user to move the messages: %w", err)
	}
	return api.As(name, password), nil
}

func removeOwnUser(ctx context.Context, api *apiclient.Client) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	name := api.Login().Username()
	if err := api.Do(ctx, http.MethodDelete, apiclient.Path("users", name), nil, nil); err != nil {
		return fmt.Errorf("user %s is still to be deleted: %w", name, err)
	}
	return nil
}
