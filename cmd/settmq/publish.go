package main

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

func headerFlag() cli.Flag { return fieldsFlag("header", "add the header `NAME=VALUE`") }

func publishCommand() *cli.Command {
	texts := []string{"content-type", "content-encoding", "message-id", "correlation-id", "reply-to", "expiration", "type", "app-id"}
	flags := []cli.Flag{
		vhostFlag(), headerFlag(), switchFlag("transient", "do not keep it across a restart"),
		&cli.UintFlag{Category: "Properties:", Name: "priority", Usage: "set the priority to `N`", DefaultText: "none"},
	}
	for _, name := range texts {
		flags = append(flags, &cli.StringFlag{Category: "Properties:", Name: name, Usage: "set the property to `TEXT`"})
	}
	command := apiCommand("publish EXCHANGE KEY [BODY]", "publish one persistent message", flags, func(c *call) error {
		properties := apiclient.Object{"delivery_mode": 2}
		if c.Bool("transient") {
			properties["delivery_mode"] = 1
		}
		if headers := c.fields("header"); len(headers) > 0 {
			properties["headers"] = headers
		}
		if c.IsSet("priority") {
			properties["priority"] = c.Uint("priority")
		}
		for _, name := range texts {
			if c.IsSet(name) {
				properties[strings.ReplaceAll(name, "-", "_")] = c.String(name)
			}
		}
		return c.publish(properties)
	})
	command.Description = `Without BODY, it is read from standard input. The exchange "" sends to the queue named KEY.` + "\n" +
		"The command fails if no queue takes the message."
	return command
}

func (c *call) publish(properties apiclient.Object) error {
	from := c.App.Reader
	if len(c.args) > 2 {
		from = strings.NewReader(c.args[2])
	}
	body, err := io.ReadAll(from)
	if err != nil {
		return err
	}
	var answer struct {
		Routed    bool `json:"routed"`
		Duplicate bool `json:"duplicate,omitempty"`
		Taken     bool `json:"taken,omitempty"`
	}
	if err := c.api.Do(c.ctx, http.MethodPost, c.inVHost("exchanges", exchangeName(c.args[0]), "publish"), apiclient.Object{
		"routing_key": c.args[1], "properties": properties, "payload": base64.StdEncoding.EncodeToString(body), "payload_encoding": "base64",
	}, &answer); err != nil {
		return err
	}
	err = c.show(answer, func(p *printer) {
		if answer.Taken {
			p.linef("Some queues dropped the message as a duplicate.")
		}
	})
	switch {
	case err != nil:
		return err
	case answer.Duplicate && !answer.Taken:
		return errors.New("no queue took the message: it was dropped as a duplicate")
	case answer.Routed:
		return nil
	}
	if route, err := c.explain(); err == nil && route["reason"] != nil {
		return fmt.Errorf("no queue took the message: %v", route["reason"])
	}
	return errors.New("no queue took the message")
}
