package migrate

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/settmq/settmq/internal/shovel/spec"
	"github.com/settmq/settmq/internal/tool/apiclient"
)

// A live move is a parameter in each vhost of the target, whose links do the work. So it goes on
// when the command has ended, and each run reads all that it knows from the two brokers.

// liveVHost is a vhost's part in a live move.
type liveVHost struct {
	VHost, Name string
	Value       struct {
		URI    string `json:"uri"`
		Toward string `json:"toward"`
	}
}

// ownUser returns the login that the move has made at the source, or nil if it was given one.
func (v *liveVHost) ownUser() *url.Userinfo {
	if u, err := url.Parse(v.Value.URI); err == nil && ofMove(u.User.Username()) {
		return u.User
	}
	return nil
}

func (v *liveVHost) path() string {
	return apiclient.Path("parameters", spec.MoveComponent, v.VHost, v.Name)
}

func (v *liveVHost) put(ctx context.Context, target *apiclient.Client, toward string) error {
	v.Value.Toward = toward
	return target.Do(ctx, http.MethodPut, v.path(), apiclient.Object{"value": v.Value}, nil)
}

func (c *Config) liveVHosts(ctx context.Context) (all []liveVHost, err error) {
	if err := c.To.Get(ctx, apiclient.Path("parameters", spec.MoveComponent), &all); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(all, func(v liveVHost) bool { return c.VHost != "" && v.VHost != c.VHost }), nil
}

// underWay returns the vhosts that are being moved, once it is sure that the source is theirs.
func (c *Config) underWay(ctx context.Context) ([]liveVHost, error) {
	all, err := c.liveVHosts(ctx)
	if err == nil && len(all) == 0 {
		err = fmt.Errorf("no live move is under way at %s; start one with --live", c.To.URL())
	}
	for i := 0; err == nil && i < len(all); i++ {
		if user := all[i].ownUser(); user != nil {
			if err = c.From.Get(ctx, apiclient.Path("users", user.Username()), nil); apiclient.NotFound(err) {
				err = fmt.Errorf("%s lacks the move's user %s: either it is not the source, or run --cancel and start again", c.From.URL(), user.Username())
			}
		}
	}
	return all, err
}

// StartLive copies the definitions, unless the move is to go Back, and links the queues of the two
// brokers. It can be run again, to copy what is new.
func StartLive(ctx context.Context, c Config) (*Report, error) {
	x, err := readDefinitions(ctx, c)
	if err != nil {
		return nil, err
	}
	vhosts, err := c.vhostsToLink(ctx)
	if err != nil {
		return nil, err
	}
	var report *Report
	if !c.Back {
		if err := x.importInto(ctx, c.To); err != nil {
			return nil, err
		}
		report = x.report
	}
	var started []liveVHost
	for _, name := range vhosts {
		v := liveVHost{VHost: name, Name: "move"}
		err = c.link(ctx, &v)
		started = append(started, v)
		if err != nil {
			break
		}
	}
	if err == nil {
		err = c.awaitLinks(ctx, started)
	}
	if err != nil {
		return report, errors.Join(err, c.unlink(ctx, started))
	}
	return report, nil
}

// vhostsToLink returns those that are not being moved yet.
func (c *Config) vhostsToLink(ctx context.Context) (names []string, err error) {
	linked, err := c.liveVHosts(ctx)
	if err == nil && len(linked) > 0 {
		_, err = c.underWay(ctx)
	}
	var there, here []struct{ Name string }
	if err == nil {
		err = errors.Join(c.From.Get(ctx, "vhosts", &there), c.To.Get(ctx, "vhosts", &here))
	}
	if err != nil {
		return nil, err
	}
	found := false
	for _, v := range there {
		if (c.VHost != "" && v.Name != c.VHost) || (c.Back && !slices.Contains(here, v)) {
			continue
		}
		found = true
		if !slices.ContainsFunc(linked, func(l liveVHost) bool { return l.VHost == v.Name }) {
			names = append(names, v.Name)
		}
	}
	if !found {
		return nil, fmt.Errorf("there is no vhost %q to move", c.VHost)
	}
	return names, nil
}

// link gives the move a user of its own at the source, so that the target need not keep an
// administrator's password, and so that no other broker can be taken for the source.
func (c *Config) link(ctx context.Context, v *liveVHost) error {
	source, err := findEndpoint(ctx, c.From, c.FromAMQP)
	if err != nil {
		return fmt.Errorf("--from-amqp: %w", err)
	}
	uri := source.url
	uri.Path, uri.RawPath = "", ""
	if given, _ := url.Parse(c.FromAMQP); given.User == nil { // findEndpoint has parsed it
		name, password := spec.MovePrefix+rand.Text()[:8], rand.Text()
		// It passes on messages with any user_id, and clears up through the API.
		user := apiclient.Object{"password": password, "tags": "impersonator,management"}
		if err := c.From.Do(ctx, http.MethodPut, apiclient.Path("users", name), user, nil); err != nil {
			return fmt.Errorf("creating a user at the source: %w", err)
		}
		uri.User = url.UserPassword(name, password)
		v.Value.URI = uri.String()
		if c.To.Get(ctx, apiclient.Path("users", name), nil) == nil {
			return fmt.Errorf("%s and %s are the same broker", c.From.URL(), c.To.URL())
		}
		everything := apiclient.Object{"configure": ".*", "write": ".*", "read": ".*"}
		if err := c.From.Do(ctx, http.MethodPut, apiclient.Path("permissions", v.VHost, name), everything, nil); err != nil {
			return err
		}
	}
	v.Value.URI = uri.String()
	return v.put(ctx, c.To, spec.TowardConsumers)
}

// linkStatus is what the target says of one queue's link.
type linkStatus struct {
	VHost, Queue, State, Reason string
	QueueThere                  string `json:"queue_there"`
	Forwarded, Returned         int
}

// awaitLinks fails if no link of the vhosts gets through. It is the target that has to reach the
// source, so only it can tell.
func (c *Config) awaitLinks(ctx context.Context, vhosts []liveVHost) error {
	for ; ; pause(ctx, 50*time.Millisecond) {
		var links []linkStatus
		if err := c.To.Get(ctx, "move-links", &links); err != nil {
			return err
		}
		states, reason := map[string]int{}, ""
		for _, l := range links {
			if slices.ContainsFunc(vhosts, func(v liveVHost) bool { return v.VHost == l.VHost }) {
				states[l.State]++
				reason = max(reason, l.Reason)
			}
		}
		switch {
		case states["starting"] > 0:
			c.Progress(fmt.Sprintf("%d links are connecting", states["starting"]))
		case states["terminated"] > 0 && len(states) == 1:
			return fmt.Errorf("no link has come up (%s); give the source's AMQP URL, as %s reaches it, with --from-amqp", reason, c.To.URL())
		default:
			return nil
		}
	}
}

// unlink ends the links, and deletes all that the move has made at the source.
func (c *Config) unlink(ctx context.Context, vhosts []liveVHost) (err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute+time.Duration(len(vhosts))*15*time.Second)
	defer cancel()
	remove := func(api *apiclient.Client, path string) bool {
		fault := api.Do(ctx, http.MethodDelete, path, nil, nil)
		if fault != nil && !apiclient.NotFound(fault) {
			err = errors.Join(err, fmt.Errorf("%s is still to be deleted at %s: %w", path, api.URL(), fault))
			return false
		}
		return true
	}
	for _, v := range vhosts {
		if v.Value.URI == "" || !remove(c.To, v.path()) {
			continue
		}
		source, user := c.From, v.ownUser()
		if password, own := user.Password(); own {
			source = source.As(user.Username(), password)
		}
		for _, list := range []string{"queues", "exchanges"} {
			var all []struct{ Name string }
			_ = c.From.Get(ctx, apiclient.Path(list, v.VHost)+"?disable_stats=true", &all) // the links have deleted most, and the rest is idle
			for _, one := range all {
				if ofMove(one.Name) {
					remove(source, apiclient.Path(list, v.VHost, one.Name))
				}
			}
		}
		if user != nil {
			remove(c.From, apiclient.Path("users", user.Username()))
		}
	}
	return err
}

// CancelLive ends a live move, and leaves each message where it is.
func CancelLive(ctx context.Context, c Config) error {
	vhosts, err := c.liveVHosts(ctx)
	if err == nil && len(vhosts) == 0 {
		err = fmt.Errorf("no live move is under way at %s", c.To.URL())
	}
	if err != nil {
		return err
	}
	return c.unlink(ctx, vhosts)
}

// FinishLive moves what is left on the broker that the applications have left, and ends the move.
// If it cannot, the move goes on as before.
func FinishLive(ctx context.Context, c Config) (*Status, error) {
	vhosts, err := c.underWay(ctx)
	if err != nil {
		return nil, err
	}
	status, err := c.status(ctx, vhosts)
	if err != nil || !status.Idle {
		return status, errors.Join(err, status.busy())
	}
	toward := spec.TowardHere
	if c.Back {
		toward = spec.TowardThere
	}
	turn := func(ctx context.Context, toward string) (err error) {
		for i := range vhosts {
			err = errors.Join(err, vhosts[i].put(ctx, c.To, toward))
		}
		return err
	}
	if err = turn(ctx, toward); err == nil {
		status, err = c.awaitEmpty(ctx, vhosts)
	}
	if err != nil {
		undoing, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		return status, errors.Join(err, turn(undoing, spec.TowardConsumers))
	}
	return status, c.unlink(ctx, vhosts)
}

// awaitEmpty believes RabbitMQ only once it has said so for as long as its figures may be old.
func (c *Config) awaitEmpty(ctx context.Context, vhosts []liveVHost) (*Status, error) {
	var overview struct {
		Product string `json:"product_name"`
	}
	if err := c.old().Get(ctx, "overview", &overview); err != nil {
		return nil, err
	}
	doubt := statisticsAge
	if overview.Product == "settmq" {
		doubt = 0
	}
	var occupied, progressed time.Time
	for least := -1; ; pause(ctx, lookEvery) {
		status, err := c.status(ctx, vhosts)
		if err != nil || !status.Idle {
			return status, errors.Join(err, status.busy())
		}
		if least < 0 || !status.Empty {
			occupied = time.Now()
		}
		if least < 0 || status.Left < least {
			least, progressed = status.Left, time.Now()
		}
		switch {
		case status.Empty && time.Since(occupied) >= doubt:
			return status, nil
		case !status.Empty && time.Since(progressed) > silencePatience:
			return status, fmt.Errorf("%d messages have not moved for %v, so the move goes on as before", status.Left, silencePatience)
		}
		c.Progress(fmt.Sprintf("%d messages are left", status.Left))
	}
}
