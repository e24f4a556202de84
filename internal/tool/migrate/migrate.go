// Package migrate owns the move from a running RabbitMQ: its definitions through
// both management APIs, and its messages over AMQP. In a live move it only directs,
// and the target's links move them.
//
// A message is acknowledged at the source only once the target has confirmed
// it. So none is lost, and a crash repeats at most those that were in flight.
package migrate

import (
	"context"
	"errors"
	"slices"

	"github.com/settmq/settmq/internal/pattern"
	"github.com/settmq/settmq/internal/tool/apiclient"
)

// Config describes a migration.
type Config struct {
	From, To *apiclient.Client
	// Messages asks for the messages too: those in VHost, or with "" in all
	// vhosts, and in the queues that Queues matches, or with nil in all.
	Messages bool
	VHost    string
	Queues   *pattern.Pattern
	// TrustTimestamps says that the times which publishers put in messages are those of their publishing.
	TrustTimestamps bool
	// Links asks for the shovels and federation upstreams too, as moving all of a vhost's messages does.
	Links bool
	// Back says that the applications of a live move return to the source.
	Back bool
	// FromAMQP and ToAMQP are the brokers' AMQP URLs. The default is the API's
	// host, with the port that the API names.
	FromAMQP, ToAMQP string
	// Progress is told, often, what is going on.
	Progress func(text string)
}

// Report says what a migration did.
type Report struct {
	// Definitions counts the source's entries by kind, skipped ones included.
	Definitions map[string]int      `json:"definitions"`
	Skipped     []apiclient.Skipped `json:"skipped"`
	// Queues leaves out those that were empty.
	Queues []QueueReport `json:"queues"`
	// Warnings are those of a dry run.
	Warnings []string `json:"warnings,omitempty"`
}

// QueueReport says what became of one queue's messages.
type QueueReport struct {
	VHost string `json:"vhost"`
	Name  string `json:"name"`
	Moved int    `json:"moved"`
	Left  int    `json:"left"` // at the source afterwards, ready or not
	// Problem is why the queue was not finished. Note is set if there was none.
	Problem string `json:"problem,omitempty"`
	Note    string `json:"note,omitempty"`
}

// Run migrates. It returns a report, also with an error, once the definitions
// are in. A move of messages succeeds only if the source then has none of them.
// If ctx ends, the messages in flight are settled first.
func Run(ctx context.Context, c Config) (report *Report, err error) {
	x, err := readDefinitions(ctx, c)
	if err != nil {
		return nil, err
	}
	importer := c.To // who gets the rights in new vhosts
	var m *mover
	if c.Messages {
		if c.To, err = addOwnUser(ctx, c.To); err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, removeOwnUser(ctx, c.To)) }()
		if m, err = newMover(ctx, c); err != nil {
			return nil, err
		}
	}
	if err := x.importInto(ctx, importer); err != nil {
		return nil, err
	}
	report = x.report
	if m == nil {
		return report, nil
	}
	err = m.moveAll(ctx)
	report.Queues = m.reports()
	switch {
	case ctx.Err() != nil:
		return report, errors.New("interrupted; run it again to move the rest")
	case err != nil:
		return report, err
	case slices.ContainsFunc(report.Queues, func(q QueueReport) bool { return q.Problem != "" }):
		return report, errors.New("some queues were not finished; what was not moved is still at the source")
	}
	return report, nil
}
