package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/settmq/settmq/internal/node"
	"github.com/settmq/settmq/internal/textfile"
	"github.com/settmq/settmq/internal/tool/apiclient"
	"github.com/settmq/settmq/internal/tool/reset"
)

// warnOfTags does not refuse, since a tag may be an operator's own label, as in RabbitMQ.
func (c *call) warnOfTags(tags string) {
	known := []string{"management", "policymaker", "monitoring", "administrator", "impersonator"}
	for _, tag := range splitList(tags) {
		if !slices.Contains(known, tag) {
			_, _ = fmt.Fprintf(c.App.ErrWriter, "The tag %q gives no rights. Those that do are %s.\n", tag, strings.Join(known, ", ")) // nothing depends on it
		}
	}
}

func usersCommand() *cli.Command {
	pattern := func(name string) cli.Flag {
		return &cli.StringFlag{Name: name, Value: ".*", Usage: "let the user " + name + " the names that `PATTERN` matches"}
	}
	return commandGroup("users", "manage users and their permissions",
		apiCommand("list", "list the users", nil, func(c *call) error { return c.list("users") }),
		apiCommand("add NAME [PASSWORD]", "add a user; without PASSWORD, it is read from standard input", []cli.Flag{
			&cli.StringFlag{Name: "tags", Usage: "give it the `TAGS`, such as management or monitoring,policymaker"},
		}, func(c *call) error {
			path := apiclient.Path("users", c.args[0])
			if err := c.api.Get(c.ctx, path, nil); err == nil {
				return fmt.Errorf("user %q exists already", c.args[0])
			} else if !apiclient.NotFound(err) {
				return err
			}
			password, err := c.newPassword()
			if err != nil {
				return err
			}
			c.warnOfTags(c.String("tags"))
			return c.change(http.MethodPut, path, apiclient.Object{"password": password, "tags": c.String("tags")})
		}),
		apiCommand("password NAME [PASSWORD]", "change a user's password", nil, func(c *call) error {
			password, err := c.newPassword()
			if err != nil {
				return err
			}
			return c.api.UpdateUser(c.ctx, c.args[0], apiclient.Object{"password": password})
		}),
		apiCommand("tags NAME [TAGS]", "replace a user's tags", nil, func(c *call) error {
			tags := append(c.args, "")[1]
			c.warnOfTags(tags)
			return c.api.UpdateUser(c.ctx, c.args[0], apiclient.Object{"tags": tags})
		}),
		apiCommand("delete NAME", "delete a user and close its connections", nil, func(c *call) error {
			return c.change(http.MethodDelete, apiclient.Path("users", c.args[0]), nil)
		}),
		localCommand("reset NAME [PASSWORD]", "with the broker stopped, give a user a new password and make it an administrator", []cli.Flag{
			textFlag("", "data-dir", node.DefaultDataDir, nil, "the stopped broker's `DIR`"),
		}, resetUser),
		apiCommand("grant NAME", "set a user's permissions in a vhost", []cli.Flag{
			vhostFlag(), pattern("configure"), pattern("write"), pattern("read"),
		}, grant),
		apiCommand("revoke NAME", "take away a user's permissions in a vhost", []cli.Flag{vhostFlag()}, func(c *call) error {
			return c.change(http.MethodDelete, c.inVHost("permissions", c.args[0]), nil)
		}),
	)
}

// grant sets all three patterns, so one that is left out may widen what the user had. It says so.
func grant(c *call) error {
	path := c.inVHost("permissions", c.args[0])
	var had apiclient.Object
	err := c.api.Get(c.ctx, path, &had)
	if apiclient.NotFound(err) { // the API would not say which of the two is missing, if one is
		err = cmp.Or(c.api.Get(c.ctx, apiclient.Path("users", c.args[0]), nil), c.api.Get(c.ctx, apiclient.Path("vhosts", c.String("vhost")), nil))
	}
	if err != nil {
		return err
	}
	rights := apiclient.Object{}
	var replaced []string
	for _, right := range []string{"configure", "write", "read"} {
		rights[right] = c.String(right)
		if old, ok := had[right].(string); ok && old != c.String(right) {
			replaced = append(replaced, fmt.Sprintf("%s was %q and is now %q", right, old, c.String(right)))
		}
	}
	err = c.change(http.MethodPut, path, rights)
	if err == nil && len(replaced) > 0 {
		_, _ = fmt.Fprintf(c.App.ErrWriter, "This has replaced the permissions of %q in the vhost %q: %s.\n", // nothing depends on it
			c.args[0], c.String("vhost"), strings.Join(replaced, "; "))
	}
	return err
}

func resetUser(c *call) error {
	password, err := c.newPassword()
	if err != nil {
		return err
	}
	created, err := reset.Administrator(c.String("data-dir"), c.args[0], password)
	if err != nil {
		return err
	}
	return c.show(apiclient.Object{"name": c.args[0], "created": created}, func(p *printer) {
		if created {
			p.linef("Created the administrator %s, with no permissions in any vhost.", c.args[0])
		} else {
			p.linef("%s has the new password, and is an administrator.", c.args[0])
		}
	})
}

// newPassword returns the second argument, or else a line of standard input.
func (c *call) newPassword() (string, error) {
	if len(c.args) > 1 {
		return c.args[1], checkPassword(c.args[1])
	}
	return readPassword(c.App.Reader, c.App.ErrWriter)
}

func readPassword(in io.Reader, prompt io.Writer) (password string, err error) {
	if f, ok := in.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		_, _ = fmt.Fprint(prompt, "Password: ")
		typed, readErr := term.ReadPassword(int(f.Fd()))
		_, _ = fmt.Fprintln(prompt)
		password, err = string(typed), readErr
	} else {
		lines := bufio.NewScanner(textfile.Decoded(in))
		lines.Scan()
		password, err = lines.Text(), lines.Err()
		if password != strings.TrimSpace(password) { // as the echo of Windows leaves it
			err = errors.New("the password on standard input starts or ends with white space; remove that, or if it is meant give it as an argument")
		}
	}
	if err != nil {
		return "", err
	}
	return password, checkPassword(password)
}

func checkPassword(password string) error {
	switch {
	case password == "":
		return errors.New("the password is empty")
	case !utf8.ValidString(password) || strings.ContainsRune(password, 0):
		return errors.New("the password is not text in UTF-8")
	}
	return nil
}
