package ctl

import (
	"net/http"
	"slices"
	"time"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

var clientCommands = []command{
	{synopsis: "close_connection PID REASON", banner: "Closing connection {1}, reason: {2}...", run: func(c *call) error {
		_, err := c.closeConnections(0, 0, func(conn connection) bool { return c.args[0] == asPID(c, conn.Name) || c.args[0] == conn.Name })
		return c.done(err)
	}},
	{synopsis: "close_all_user_connections USER REASON", banner: "Closing connections of user {1}, reason: {2}...", run: func(c *call) error {
		return c.done(c.close("connections", "username", c.args[0]))
	}},
	{synopsis: "close_all_connections REASON", options: "global limit= per-connection-delay=", run: closeAllConnections},

	{synopsis: "purge_queue QUEUE", banner: "Purging queue '{1}' in vhost '{vhost}' ...", run: func(c *call) error {
		missing := baref(exitData, "Object (queue, stream, exchange, etc) was not found")
		return c.done(ifMissing(c.delete("queues", c.vhost(), c.args[0], "contents"), missing))
	}},
	{synopsis: "delete_queue QUEUE", options: "if-empty e if-unused u force", run: deleteQueue},
}

type connection struct{ Name, VHost string }

// close gives the last argument as the reason.
func (c *call) close(path ...string) error {
	api := c.api.WithHeader("X-Reason", c.Printable(c.args[len(c.args)-1]))
	return ifMissing(api.Do(c.ctx, http.MethodDelete, apiclient.Path(path...), nil, nil), nil)
}

// closeConnections closes those that are chosen, or with a limit above 0 only so many.
func (c *call) closeConnections(limit int, pause time.Duration, chosen func(connection) bool) (closed int, err error) {
	var all []connection
	if err := c.api.Get(c.ctx, "connections?columns=name,vhost", &all); err != nil {
		return 0, err
	}
	all = slices.DeleteFunc(all, func(conn connection) bool { return !chosen(conn) })
	if limit > 0 {
		all = all[:min(limit, len(all))]
	}
	for i, conn := range all {
		if err := c.close("connections", conn.Name); err != nil {
			return i, err
		}
		select {
		case <-c.ctx.Done():
		case <-time.After(pause):
		}
	}
	return len(all), nil
}

func closeAllConnections(c *call) error {
	limit, err := c.number("limit", 0)
	if err != nil {
		return err
	}
	pause, err := c.number("per-connection-delay", 0)
	switch {
	case err != nil:
		return err
	case c.has("global"):
		c.banner("Closing all connections to node {node} (across all vhosts), reason: {1}...")
	case limit > 0:
		c.banner("Closing {limit} connections in vhost {vhost}, reason: {1}...")
	default:
		c.banner("Closing all connections in vhost {vhost}, reason: {1}...")
	}
	closed, err := c.closeConnections(limit, time.Duration(pause)*time.Millisecond, func(conn connection) bool {
		return c.has("global") || conn.VHost == c.vhost()
	})
	if err != nil {
		return err
	}
	return c.say(nil, "Closed %d connections", closed)
}

func deleteQueue(c *call) error {
	conditions, query := "", "?"
	if c.has("if-empty", "e") {
		conditions, query = "if queue is empty ", query+"if-empty=true&"
	}
	if c.has("if-unused", "u") {
		if conditions != "" {
			conditions += "and "
		}
		conditions, query = conditions+"if queue is unused ", query+"if-unused=true"
	}
	c.banner("Deleting queue '{1}' on vhost '{vhost}' " + conditions + "...")
	var queue struct {
		Ready int64 `json:"messages_ready"`
	}
	err := c.get(&queue, "queues", c.vhost(), c.args[0])
	if err == nil {
		err = c.api.Do(c.ctx, http.MethodDelete, apiclient.Path("queues", c.vhost(), c.args[0])+query, nil, nil)
	}
	if err != nil {
		return ifMissing(err, failf(exitUsage, "No such queue was found"))
	}
	return c.say(nil, "Queue was successfully deleted with %d ready messages", queue.Ready)
}
