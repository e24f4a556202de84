package migrate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

// Status is how far a live move has come. The old broker is the source, or with Back the target.
type Status struct {
	Old    string      `json:"old_broker"`
	Queues []LiveQueue `json:"queues"`
	// Clients are the connections to the old broker, but for the move's own.
	Clients []LiveClient `json:"clients"`
	// Left is how many messages the old broker has, outside streams.
	Left  int  `json:"left"`
	Idle  bool `json:"idle"`
	Empty bool `json:"empty"`
}

// LiveQueue is a queue on both brokers. There is the source, and here the target.
type LiveQueue struct {
	VHost          string `json:"vhost"`
	Name           string `json:"name"`
	MessagesThere  int    `json:"messages_there"`
	ConsumersThere int    `json:"consumers_there"`
	MessagesHere   int    `json:"messages_here"`
	ConsumersHere  int    `json:"consumers_here"`
	MovedHere      int    `json:"moved_here"`
	MovedThere     int    `json:"moved_there"`
	Note           string `json:"note,omitempty"`
}

// LiveClient is a connection.
type LiveClient struct {
	VHost string `json:"vhost"`
	User  string `json:"user"`
	Name  string `json:"name"`
	// Label is what the client calls itself.
	Label string `json:"label,omitempty"`
}

func (s *Status) busy() error {
	if s == nil || s.Idle {
		return nil
	}
	return fmt.Errorf("%d clients are still connected to %s, so the move goes on", len(s.Clients), s.Old)
}

func (c *Config) old() *apiclient.Client {
	if c.Back {
		return c.To
	}
	return c.From
}

// LiveStatus returns how far the move has come. With wait, it does so once the old broker is idle.
func LiveStatus(ctx context.Context, c Config, wait bool) (*Status, error) {
	vhosts, err := c.underWay(ctx)
	for ; err == nil; pause(ctx, 2*time.Second) {
		var s *Status
		if s, err = c.status(ctx, vhosts); err == nil && (s.Idle || !wait) {
			return s, nil
		}
		if err == nil {
			c.Progress(fmt.Sprintf("%d clients are connected to %s, which has %d messages", len(s.Clients), s.Old, s.Left))
		}
	}
	return nil, err
}

func (c *Config) status(ctx context.Context, vhosts []liveVHost) (*Status, error) {
	s := &Status{Old: c.old().URL().String(), Queues: []LiveQueue{}, Clients: []LiveClient{}}
	for _, v := range vhosts {
		if err := errors.Join(c.addQueues(ctx, s, v.VHost), c.addHolds(ctx, s, v.VHost)); err != nil {
			return nil, err
		}
	}
	var connections []struct {
		LiveClient
		Properties json.RawMessage `json:"client_properties"`
	}
	if err := c.old().Get(ctx, "connections?columns=vhost,user,name,client_properties", &connections); err != nil {
		return nil, err
	}
	for _, connection := range connections {
		var properties struct {
			Name string `json:"connection_name"`
		}
		_ = json.Unmarshal(connection.Properties, &properties) // a client may send anything
		connection.Label = properties.Name
		if !ofMove(connection.User) && !ofMove(connection.Label) && slices.ContainsFunc(vhosts, func(v liveVHost) bool { return v.VHost == connection.VHost }) {
			s.Clients = append(s.Clients, connection.LiveClient)
		}
	}
	s.Idle, s.Empty = len(s.Clients) == 0, s.Left == 0
	return s, nil
}

// side is a vhost of one broker.
type side struct {
	queues    map[string]liveCounts
	consumers map[string]int // but for the links
}

type liveCounts struct {
	queue
	Retrying int `json:"messages_retrying"`
}

func (q liveCounts) messages() int {
	if q.Messages == nil {
		return 0
	}
	return *q.Messages + q.Retrying
}

func readSide(ctx context.Context, api *apiclient.Client, vhost string) (s side, err error) {
	var queues []liveCounts
	if err := api.Get(ctx, apiclient.Path("queues", vhost)+"?disable_stats=true&enable_queue_totals=true", &queues); err != nil {
		return s, err
	}
	s = side{map[string]liveCounts{}, map[string]int{}}
	for _, q := range queues {
		s.queues[q.Name] = q
	}
	var consumers []apiclient.Object
	_ = api.Get(ctx, apiclient.Path("consumers", vhost), &consumers) // RabbitMQ lists none if its statistics are off, and they are only shown
	for _, c := range consumers {
		if name, _ := c.At("queue.name").(string); fmt.Sprint(c.At("arguments.x-priority")) != fmt.Sprint(math.MinInt32) {
			s.consumers[name]++
		}
	}
	return s, nil
}

func (c *Config) addQueues(ctx context.Context, s *Status, vhost string) error {
	there, err := readSide(ctx, c.From, vhost)
	if err != nil {
		return err
	}
	here, err := readSide(ctx, c.To, vhost)
	if err != nil {
		return err
	}
	var links []linkStatus
	if err := c.To.Get(ctx, apiclient.Path("move-links", vhost), &links); err != nil {
		return err
	}
	old := there
	if c.Back {
		old = here
	}
	first, linked := len(s.Queues), map[string]bool{}
	add := func(nameHere, nameThere string, row LiveQueue) {
		row.VHost, row.Name = vhost, nameHere
		row.MessagesThere, row.ConsumersThere = there.queues[nameThere].messages(), there.consumers[nameThere]
		row.MessagesHere, row.ConsumersHere = here.queues[nameHere].messages(), here.consumers[nameHere]
		s.Queues = append(s.Queues, row)
	}
	for _, l := range links {
		linked[l.Queue], linked[l.QueueThere] = true, true
		add(l.Queue, l.QueueThere, LiveQueue{MovedHere: l.Forwarded, MovedThere: l.Returned, Note: l.Reason})
	}
	for name, q := range old.queues {
		switch {
		case q.Type == stream:
			add(name, name, LiveQueue{Note: "a stream is not linked; copy it with --messages --queues"})
			continue
		case ofMove(name) && !linked[name]: // its subscriber has gone
			continue
		case q.Messages == nil:
			s.Left++ // for all that is known
			add(name, name, LiveQueue{Note: "it does not tell how many messages it has, and may be down"})
		case linked[name]:
		case q.Exclusive:
			add(name, name, LiveQueue{Note: "exclusive: it gets only what is published on its own broker"})
		default:
			add(name, name, LiveQueue{Note: "not linked; if it is new, run --live again"})
		}
		s.Left += q.messages()
	}
	slices.SortFunc(s.Queues[first:], func(a, b LiveQueue) int { return cmp.Compare(a.Name, b.Name) })
	return nil
}

// hold is an exchange with the messages that wait in it.
type hold struct {
	VHost, Name, Type string
	Delayed           int `json:"messages_delayed"`
	Undecided         int `json:"messages_undecided"`
}

func (c *Config) addHolds(ctx context.Context, s *Status, vhost string) error {
	var exchanges []hold
	if err := c.old().Get(ctx, apiclient.Path("exchanges", vhost), &exchanges); err != nil {
		return err
	}
	for _, x := range exchanges {
		n := x.Delayed + x.Undecided
		if n == 0 {
			continue
		}
		row := LiveQueue{VHost: vhost, Name: "exchange " + x.Name, MessagesThere: n, Note: "they move once they have reached a queue"}
		if c.Back {
			row.MessagesThere, row.MessagesHere = 0, n
		}
		s.Queues, s.Left = append(s.Queues, row), s.Left+n
	}
	return nil
}
