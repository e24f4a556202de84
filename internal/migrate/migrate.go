// Package migrate owns the move from a running RabbitMQ: its definitions through
// both management APIs, and its messages over AMQP.
//
// A message is acknowledged at the source only once the target has confirmed
// it. So none is lost, and a crash repeats at most those that were in flight.
package migrate

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/settmq/settmq/internal/apiclient"
)

// Config describes a migration.
type Config struct {
	From, To *apiclient.Client
	// Messages asks for the messages too: those in VHost, or with "" in all
	// vhosts, and in the queues that Queues matches, or with nil in all.
	Messages bool
	VHost    string
	Queues   *regexp.Regexp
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
}

// QueueReport says what became of one queue's messages.
type QueueReport struct {
	VHost string `json:"vhost"`
	Name  string `json:"name"`
	Moved int    `json:"moved"`
	Left  int    `json:"left"` // ready at the source afterwards, as far as is known
	// Problem is why the queue was not finished. Note is set if there was none.
	Problem string `json:"problem,omitempty"`
	Note    string `json:"note,omitempty"`
}

// Run migrates. It returns a report, also with an error, once the definitions
// are in. If ctx ends, the messages in flight are settled first.
func Run(ctx context.Context, c Config) (report *Report, err error) {
	if c.From.URL().String() == c.To.URL().String() {
		return nil, fmt.Errorf("%s is both the source and the target", c.To.URL())
	}
	var definitions json.RawMessage
	if err := c.From.Get(ctx, "definitions", &definitions); err != nil {
		return nil, fmt.Errorf("reading the definitions: %w", err)
	}
	var m *mover
	if c.Messages {
		// The import may change the password of the user who makes it.
		if c.To, err = addOwnUser(ctx, c.To); err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, removeOwnUser(ctx, c.To)) }()
		if m, err = newMover(ctx, c); err != nil {
			return nil, err
		}
	}
	skipped, err := c.To.Import(ctx, "", definitions)
	if err != nil {
		return nil, fmt.Errorf("importing the definitions: %w", err)
	}
	report = &Report{Definitions: countEntries(definitions), Skipped: skipped, Queues: []QueueReport{}}
	if m == nil {
		return report, nil
	}
	report.Queues = m.moveAll(ctx)
	if ctx.Err() != nil {
		return report, errors.New("interrupted; run it again to move the rest")
	}
	if slices.ContainsFunc(report.Queues, func(q QueueReport) bool { return q.Problem != "" }) {
		return report, errors.New("some queues were not finished; what was not moved is still at the source")
	}
	return report, nil
}

func countEntries(definitions []byte) map[string]int {
	var sections map[string]json.RawMessage
	_ = json.Unmarshal(definitions, &sections) // the target has accepted them
	counts := make(map[string]int)
	for kind, section := range sections {
		var entries []json.RawMessage
		if json.Unmarshal(section, &entries) == nil {
			counts[kind] = len(entries)
		}
	}
	return counts
}

// addOwnUser creates a user for one migration. As an impersonator it may
// publish messages whose user_id names somebody else.
func addOwnUser(ctx context.Context, api *apiclient.Client) (*apiclient.Client, error) {
	name, password := "settmq-migrate-"+rand.Text()[:8], rand.Text()
	user := apiclient.Object{"password": password, "tags": "administrator,impersonator"}
	if err := api.Do(ctx, http.MethodPut, apiclient.Path("users", name), user, nil); err != nil {
		return nil, fmt.Errorf("creating a user to move the messages: %w", err)
	}
	return api.As(name, password), nil
}

func removeOwnUser(ctx context.Context, api *apiclient.Client) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	name := api.Login().Username()
	if err := api.Do(ctx, http.MethodDelete, apiclient.Path("users", name), nil, nil); err != nil {
		return fmt.Errorf("user %s is still to be deleted: %w", name, err)
	}
	return nil
}
