package main

import (
	"errors"
	"slices"

	"github.com/settmq/settmq/internal/tool/migrate"
)

func (c *call) startLiveMove(config migrate.Config) error {
	report, err := migrate.StartLive(c.ctx, config)
	if err != nil {
		return c.showMigration(report, err)
	}
	status, err := migrate.LiveStatus(c.ctx, config, false)
	if err != nil {
		return err
	}
	return c.show(struct {
		Definitions *migrate.Report `json:"definitions"`
		Status      *migrate.Status `json:"status"`
	}{report, status}, func(p *printer) {
		if report != nil {
			printMigration(p, report)
		}
		p.linef("The brokers are linked, and stay so until --finish or --cancel.")
		c.printLiveMove(p, status)
	})
}

func (c *call) showLiveMove(status *migrate.Status, err error, finished bool) error {
	if status == nil {
		return err
	}
	return errors.Join(err, c.show(status, func(p *printer) {
		if !finished {
			c.printLiveMove(p, status)
			return
		}
		printLiveQueues(p, status.Queues)
		p.linef("%s is idle and empty. The move is finished, and its links are removed.", status.Old)
	}))
}

func (c *call) printLiveMove(p *printer, s *migrate.Status) {
	printLiveQueues(p, s.Queues)
	finish := "--finish"
	if c.Bool("back") {
		finish += " --back"
	}
	switch {
	case !s.Idle:
		p.linef("%s has %s messages and these %s clients:", s.Old, s.Left, len(s.Clients))
		p.row("VHOST", "USER", "CONNECTION", "CLIENT")
		for _, client := range s.Clients {
			p.row(client.VHost, client.User, client.Name, orNothing(client.Label))
		}
	case s.Empty:
		p.linef("%s is idle and empty. End the move with %s.", s.Old, finish)
	default:
		p.linef("%s is idle, and has %s messages. Move them and end the move with %s.", s.Old, s.Left, finish)
	}
}

// printLiveQueues leaves out those of which there is nothing to say.
func printLiveQueues(p *printer, queues []migrate.LiveQueue) {
	queues = slices.DeleteFunc(slices.Clone(queues), func(q migrate.LiveQueue) bool { return q == migrate.LiveQueue{VHost: q.VHost, Name: q.Name} })
	if len(queues) > 0 {
		p.row("VHOST", "QUEUE", "THERE", "CONSUMERS", "HERE", "CONSUMERS", "MOVED-HERE", "MOVED-THERE", "NOTE")
	}
	for _, q := range queues {
		p.row(q.VHost, q.Name, q.MessagesThere, q.ConsumersThere, q.MessagesHere, q.ConsumersHere, q.MovedHere, q.MovedThere, orNothing(q.Note))
	}
}

// orNothing returns a cell that shows as a dash if the text is empty.
func orNothing(text string) any {
	if text == "" {
		return nil
	}
	return text
}
