package ctl

import (
	"encoding/base64"
	"fmt"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/tool/apiclient"
)

var userCommands = []command{
	{synopsis: "list_users", banner: "Listing users ...", run: func(c *call) error {
		return c.listSettings([]column{{name: "user", from: "name"}, {name: "tags"}}, nil, "users")
	}},
	{synopsis: "add_user USER [PASSWORD]", options: "pre-hashed-password", banner: `Adding user "{1}" ...`, run: addUser},
	{synopsis: "delete_user USER", banner: `Deleting user "{1}" ...`, run: func(c *call) error {
		return c.done(ifMissing(c.delete("users", c.args[0]), nil))
	}},
	{synopsis: "change_password USER [PASSWORD]", banner: `Changing password for user "{1}" ...`, run: func(c *call) error {
		password, err := c.password(1)
		if err != nil {
			return err
		}
		return c.updateUser(object{"password": password}, noUser(c.args[0]))
	}},
	{synopsis: "clear_password USER", banner: `Clearing password for user "{1}" ...`, run: func(c *call) error {
		return c.updateUser(object{"password": ""}, unknownUser(c.args[0]))
	}},
	{synopsis: "set_user_tags USER [TAG...]", run: func(c *call) error {
		c.options["tags"] = joinEach(c.args[1:], ", ", func(tag string) string { return tag })
		c.banner(`Setting tags for user "{1}" to [{tags}] ...`)
		return c.updateUser(object{"tags": c.args[1:]}, noUser(c.args[0]))
	}},
	{synopsis: "authenticate_user USER [PASSWORD]", banner: `Authenticating user "{1}" ...`, run: authenticateUser},
	{synopsis: "hash_password [PASSWORD]", offline: true, run: func(c *call) error {
		if len(c.args) == 0 {
			c.banner("Will hash provided password")
		} else {
			c.banner("Will hash password {1}")
		}
		password, err := c.password(0)
		if err != nil {
			return err
		}
		return c.say(nil, "%s", base64.StdEncoding.EncodeToString(auth.HashPassword(password).Hash))
	}},
}

// noUser and unknownUser are the same failure, for which RabbitMQ's commands have two exit codes.
func noUser(name string) error {
	return &failure{code: exitNoUser, text: fmt.Sprintf(`User "%s" does not exist`, name), inJSON: "User " + name + " does not exists"}
}

func unknownUser(name string) error { return failf(exitUnavailable, `User "%s" does not exist`, name) }

// password returns the argument at an index, or else asks for one.
func (c *call) password(at int) (string, error) {
	if at < len(c.args) {
		return c.args[at], nil
	}
	password, err := c.Password()
	if err != nil {
		return "", failf(exitData, "Password is not provided via argument or stdin: %v", err)
	}
	return password, nil
}

func (c *call) updateUser(changes object, missing error) error {
	return c.done(ifMissing(c.api.UpdateUser(c.ctx, c.args[0], changes), missing))
}

func addUser(c *call) error {
	const advice = "Done. Don't forget to grant the user permissions to some virtual hosts! See 'rabbitmqctl help set_permissions' to learn more."
	name := c.args[0]
	password, err := c.password(1)
	if err != nil {
		return err
	}
	if err := c.get(nil, "users", name); err == nil {
		return &failure{code: exitSoftware, text: fmt.Sprintf(`User "%s" already exists`, name), inJSON: "User " + name + " already exists"}
	} else if !apiclient.NotFound(err) {
		return err
	}
	member := "password"
	if c.has("pre-hashed-password") {
		member = "password_hash"
	}
	if err := c.put(object{member: password, "tags": ""}, "users", name); err != nil || (c.quiet() && !c.wantsJSON()) {
		return err
	}
	return c.say(object{"status": "ok", "node": c.node.Name, "message": advice}, advice)
}

func authenticateUser(c *call) error {
	name := c.args[0]
	password, err := c.password(1)
	if err != nil {
		return err
	}
	var user struct {
		Algorithm string `json:"hashing_algorithm"`
		Hash      []byte `json:"password_hash"`
	}
	if err := ifMissing(c.get(&user, "users", name), nil); err != nil {
		return err
	}
	if !(auth.Password{Algorithm: user.Algorithm, Hash: user.Hash}).Matches(password) {
		return failf(exitData, "Error: failed to authenticate user \"%s\"\nuser '%[1]s' - invalid credentials", name)
	}
	return c.say(nil, "Success")
}
