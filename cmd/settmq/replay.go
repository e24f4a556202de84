package main

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

func replayCommand() *cli.Command {
	return apiCommand("replay QUEUE", "move dead letters back to the queues where they died", []cli.Flag{
		vhostFlag(),
		switchFlag("all", "replay every message"),
		&cli.UintFlag{Name: "count", Usage: "replay the first `N` messages", DefaultText: "none"},
		&cli.StringFlag{Name: "seq", Usage: "replay the messages that peek shows under these `NUMBERS`, such as 4,7"},
		&cli.StringFlag{Name: "reason", Usage: "only those that died for `REASON`: rejected, expired, maxlen or delivery_limit"},
		&cli.StringFlag{Name: "died-in", Usage: "only those that died in `QUEUE`"},
	}, func(c *call) error {
		request, err := c.replayRequest()
		if err != nil {
			return err
		}
		var answer apiclient.Object
		stop := c.progress().while("replaying")
		err = c.api.Do(c.ctx, http.MethodPost, c.inVHost("queues", c.args[0], "replay"), request, &answer)
		stop()
		if err != nil {
			return err
		}
		return c.show(answer, func(p *printer) {
			p.linef("Replayed %s, skipped %s.", answer["replayed"], answer["skipped_count"])
			queues, _ := answer["queues"].(map[string]any)
			for _, name := range slices.Sorted(maps.Keys(queues)) {
				p.linef("  %s to %s", queues[name], name)
			}
			for _, skipped := range objects(answer["skipped"]) {
				p.linef("  message %s: %s", skipped["seq"], skipped["reason"])
			}
		})
	})
}

func (c *call) replayRequest() (apiclient.Object, error) {
	request := apiclient.Object{}
	if c.Bool("all") {
		request["all"] = true
	}
	if c.IsSet("count") {
		request["count"] = c.Uint("count")
	}
	if c.IsSet("seq") {
		var seqs []uint64
		for text := range strings.SplitSeq(c.String("seq"), ",") {
			seq, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
			if err != nil {
				return nil, fmt.Errorf("--seq: %q is not a message's number", text)
			}
			seqs = append(seqs, seq)
		}
		request["seqs"] = seqs
	}
	if len(request) != 1 {
		return nil, errors.New("say which messages with one of --all, --count and --seq")
	}
	for flag, field := range map[string]string{"reason": "reason", "died-in": "queue"} {
		if c.IsSet(flag) {
			request[field] = c.String(flag)
		}
	}
	return request, nil
}
