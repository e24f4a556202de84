package main

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

func closeConnectionCommand() *cli.Command {
	command := apiCommand("connection NAME", "close a connection", []cli.Flag{
		&cli.StringFlag{Name: "reason", Usage: "tell the client `TEXT`"},
		switchFlag("all", "close every connection that NAME stands for"),
	}, func(c *call) error {
		names, err := c.connectionsCalled(c.args[0])
		switch {
		case err != nil:
			return err
		case len(names) == 0:
			return fmt.Errorf("not found: no connection has the name, user or client %q", c.args[0])
		case len(names) > 1 && !c.Bool("all"):
			return fmt.Errorf("%q stands for %d connections; name one from settmq list connections, or add --all", c.args[0], len(names))
		}
		for _, name := range names {
			err := c.change(http.MethodDelete, apiclient.Path("connections", name)+"?reason="+url.QueryEscape(c.String("reason")), nil)
			if err != nil && !apiclient.NotFound(err) { // one that has closed by itself is as good
				return err
			}
		}
		return nil
	})
	command.Description = "NAME is all of a connection's name, its user, or the name or id that its client has given."
	return command
}

// connectionsCalled returns the names of the connections that text stands for.
func (c *call) connectionsCalled(text string) (names []string, err error) {
	var found []apiclient.Object
	if err := c.api.Get(c.ctx, "connections?search="+url.QueryEscape(text), &found); err != nil {
		return nil, err
	}
	for _, connection := range found {
		paths := []string{"name", "user", "container_id", "client_properties.connection_name", "client_properties.client_id"}
		if slices.ContainsFunc(paths, func(path string) bool { return connection.At(path) == text }) {
			names = append(names, fmt.Sprint(connection["name"]))
		}
	}
	return names, nil
}
