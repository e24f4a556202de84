package ctl

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

func (c *call) get(answer any, path ...string) error {
	return c.api.Get(c.ctx, apiclient.Path(path...)+"?disable_stats=true", answer)
}

func (c *call) put(body object, path ...string) error {
	return c.api.Do(c.ctx, http.MethodPut, apiclient.Path(path...), body, nil)
}

func (c *call) delete(path ...string) error {
	return c.api.Do(c.ctx, http.MethodDelete, apiclient.Path(path...), nil, nil)
}

// ifMissing replaces the error for something that does not exist. With nil, that is no failure.
func ifMissing(err, instead error) error {
	if apiclient.NotFound(err) {
		return instead
	}
	return err
}

func noVHost(name string) error { return baref(exitData, "Virtual host '%s' does not exist", name) }

// inVHost runs do if the vhost of --vhost exists.
func (c *call) inVHost(do func() error) error {
	if err := c.get(nil, "vhosts", c.vhost()); err != nil {
		return ifMissing(err, noVHost(c.vhost()))
	}
	return c.done(do())
}

// listSettings prints a list, or fails with missing if its owner does not exist.
func (c *call) listSettings(columns []column, missing error, path ...string) error {
	var rows []object
	if err := c.get(&rows, path...); err != nil {
		return ifMissing(err, missing)
	}
	c.settingsTable(rows, columns)
	return nil
}

func parseJSON(text string) (json.RawMessage, error) {
	var raw json.RawMessage
	if err := json.Unmarshal([]byte(text), &raw); err != nil {
		return nil, fmt.Errorf("could not parse JSON document: %w", err)
	}
	return raw, nil
}
