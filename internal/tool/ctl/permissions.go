package ctl

var permissionCommands = []command{
	{synopsis: "list_permissions", banner: `Listing permissions for vhost "{vhost}" ...`, run: func(c *call) error {
		return c.listSettings(plainColumns("user configure write read"), noVHost(c.vhost()), "vhosts", c.vhost(), "permissions")
	}},
	{synopsis: "list_user_permissions USER", banner: `Listing permissions for user "{1}" ...`, run: func(c *call) error {
		return c.listSettings(plainColumns("vhost configure write read"), unknownUser(c.args[0]), "users", c.args[0], "permissions")
	}},
	{synopsis: "set_permissions USER CONFIGURE WRITE READ", banner: `Setting permissions for user "{1}" in vhost "{vhost}" ...`, run: func(c *call) error {
		return c.done(c.grant("permissions", c.vhost(), c.permission()))
	}},
	{synopsis: "set_permissions_globally USER CONFIGURE WRITE READ", banner: `Setting permissions for user "{1}" in all virtual hosts ...`, run: grantGlobally},
	{synopsis: "clear_permissions USER", banner: `Clearing permissions for user "{1}" in vhost "{vhost}" ...`, run: func(c *call) error {
		return c.done(ifMissing(c.delete("permissions", c.vhost(), c.args[0]), nil))
	}},

	{synopsis: "list_topic_permissions", banner: `Listing topic permissions for vhost "{vhost}" ...`, run: func(c *call) error {
		return c.listSettings(plainColumns("user exchange write read"), noVHost(c.vhost()), "vhosts", c.vhost(), "topic-permissions")
	}},
	{synopsis: "list_user_topic_permissions USER", banner: `Listing topic permissions for user "{1}" ...`, run: func(c *call) error {
		if !c.has("table-headers") {
			c.options["table-headers"] = "false"
		}
		return c.listSettings(plainColumns("vhost exchange write read"), unknownUser(c.args[0]), "users", c.args[0], "topic-permissions")
	}},
	{
		synopsis: "set_topic_permissions USER EXCHANGE WRITE READ", banner: `Setting topic permissions on "{2}" for user "{1}" in vhost "{vhost}" ...`,
		run: func(c *call) error {
			return c.done(c.grant("topic-permissions", c.vhost(), object{"exchange": c.args[1], "write": c.args[2], "read": c.args[3]}))
		},
	},
	{synopsis: "clear_topic_permissions USER [EXCHANGE]", run: func(c *call) error {
		switch {
		case len(c.args) == 1:
			c.banner(`Clearing topic permissions for user "{1}" in vhost "{vhost}" ...`)
		case c.args[1] == "": // which would clear them all
			return c.misuse("EXCHANGE is empty.")
		default:
			c.banner(`Clearing topic permissions on "{2}" for user "{1}" in vhost "{vhost}" ...`)
		}
		return c.done(ifMissing(c.delete(append([]string{"topic-permissions", c.vhost()}, c.args...)...), nil))
	}},
}

func (c *call) permission() object {
	return object{"configure": c.args[1], "write": c.args[2], "read": c.args[3]}
}

func (c *call) grant(kind, vhost string, permission object) error {
	missing := func(code int, what string) error {
		return &failure{code: code, text: what + " does not exist", inJSON: what + " does not exist"}
	}
	user := c.args[0]
	if err := c.get(nil, "users", user); err != nil {
		return ifMissing(err, missing(exitNoUser, "User "+user))
	}
	if err := c.get(nil, "vhosts", vhost); err != nil {
		return ifMissing(err, missing(exitUnavailable, "Virtual host "+vhost))
	}
	return c.put(permission, kind, vhost, user)
}

func grantGlobally(c *call) error {
	var vhosts []struct{ Name string }
	if err := c.get(&vhosts, "vhosts"); err != nil {
		return err
	}
	for _, v := range vhosts {
		if err := c.grant("permissions", v.Name, c.permission()); err != nil {
			return err
		}
	}
	return c.done(nil)
}
