package vhost

import (
	"maps"
	"slices"
	"strings"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/quota"
	"github.com/settmq/settmq/internal/reply"
)

// The limits of vhosts and users. A negative value is no limit.
const (
	MaxConnections = "max-connections"
	MaxQueues      = "max-queues"   // of a vhost
	MaxChannels    = "max-channels" // of a user
)

// CheckVHostLimit refuses the name of a limit that vhosts do not have.
func CheckVHostLimit(name string) error { return checkLimit(name, MaxConnections, MaxQueues) }

// CheckUserLimit refuses the name of a limit that users do not have.
func CheckUserLimit(name string) error { return checkLimit(name, MaxConnections, MaxChannels) }

func checkLimit(name string, known ...string) error {
	if !slices.Contains(known, name) {
		return reply.PreconditionFailed.Errorf("unrecognised limit '%s'; the limits are %s", name, strings.Join(known, " and "))
	}
	return nil
}

func limitOf(limits map[string]int64, name string) (int, bool) {
	n, ok := limits[name]
	return int(min(n, 1<<31-1)), ok && n >= 0
}

// Validate checks the metadata before it is stored.
func (m *Metadata) Validate() error {
	if t := m.DefaultQueueType; t != "" && !t.Known() {
		return reply.PreconditionFailed.Errorf("unsupported default queue type '%s'", t)
	}
	for name := range m.Limits {
		if err := CheckVHostLimit(name); err != nil {
			return err
		}
	}
	if n, limit := len(m.Description)+len(strings.Join(m.Tags, "     ")), 64<<10; n > limit {
		return reply.PreconditionFailed.Errorf("the description and tags take %d bytes, and the limit is %d", n, limit)
	}
	return nil
}

// settingFields and loadSettings are the part of a vhost's record that holds
// more than its description.
func (m *Metadata) settingFields() field.Table {
	var limits field.Table
	for _, name := range slices.Sorted(maps.Keys(m.Limits)) {
		limits = append(limits, field.Field{Name: name, Value: field.Int(m.Limits[name])})
	}
	return field.Table{
		textField("default-queue-type", string(m.DefaultQueueType)), flagField("protected", m.Protected),
		{Name: "limits", Value: field.Nested(limits)},
	}
}

func (m *Metadata) loadSettings(rec record) {
	m.DefaultQueueType, m.Protected = queue.Type(rec.text("default-queue-type")), rec.flag("protected")
	limits, _ := rec.get("limits").AsTable()
	m.Limits = make(map[string]int64, len(limits))
	for _, f := range limits {
		m.Limits[f.Name], _ = f.Value.AsInt()
	}
}

// Update hands change a copy of the vhost's metadata, and stores it.
func (v *VHost) Update(change func(*Metadata)) error {
	return v.operate(func(*queue.Op) error {
		m := v.metadata
		m.Limits = map[string]int64{}
		maps.Copy(m.Limits, v.metadata.Limits)
		change(&m)
		if err := m.Validate(); err != nil {
			return err
		}
		v.metadata = m
		v.store()
		return nil
	})
}

// typed returns the arguments of def with the vhost's default queue type, if it
// names no type and can have that one.
func (m *Metadata) typed(def *queue.Definition) field.Table {
	const argument = "x-queue-type"
	typ, arguments := m.DefaultQueueType, def.Arguments
	if v, _ := arguments.Get(argument); v.Equal(field.String("undefined")) {
		arguments = arguments.Without(argument) // how some releases of RabbitMQ export no type
	}
	if _, named := arguments.Get(argument); named || typ == "" || typ == queue.Classic || !def.Lasting() || def.AutoDelete {
		return arguments
	}
	return arguments.With(argument, field.String(string(typ)))
}

// checkQueueLimit refuses one more queue in a vhost that has its fill.
func (v *VHost) checkQueueLimit(name string) error {
	limit, ok := limitOf(v.metadata.Limits, MaxQueues)
	if ok && len(v.queues) >= limit && v.queueCount() >= limit {
		return errQueueLimit(v.Name, name, limit)
	}
	return nil
}

func errQueueLimit(vhost, name string, limit int) error {
	return reply.PreconditionFailed.Errorf("cannot declare queue '%s': queue limit in vhost '%s' (%d) is reached", name, vhost, limit)
}

func (v *VHost) queueCount() (n int) {
	for name := range v.queues {
		if !isReplyAddress(name) {
			n++
		}
	}
	return n
}

// checkConnectionLimits refuses a new session. The registry is locked.
func (a *Access) checkConnectionLimits() error {
	if most := a.registry.config.MaxConnections; most > 0 && len(a.registry.sessions) >= most {
		return reply.NotAllowed.Errorf("connection refused: node connection limit (%d) is reached", most)
	}
	ofVHost, vhostLimited := limitOf(a.vhost.Metadata().Limits, MaxConnections)
	ofUser, userLimited := limitOf(a.userLimits(), MaxConnections)
	if !vhostLimited && !userLimited {
		return nil
	}
	var inVHost, byUser int
	for other := range a.registry.sessions {
		if other.vhost == a.vhost {
			inVHost++
		}
		if other.userName == a.userName {
			byUser++
		}
	}
	switch {
	case vhostLimited && inVHost >= ofVHost:
		return reply.NotAllowed.Errorf("access to vhost '%s' refused for user '%s': connection limit (%d) is reached", a.vhost.Name, a.userName, ofVHost)
	case userLimited && byUser >= ofUser:
		return reply.NotAllowed.Errorf("connection refused for user '%s': user connection limit (%d) is reached", a.userName, ofUser)
	}
	return nil
}

// AdmitChannel runs open, which adds a channel to the session's client, unless
// the user or the broker has as many as it may. The caller holds no lock.
func (a *Access) AdmitChannel(open func()) error {
	if limit, limited := limitOf(a.userLimits(), MaxChannels); limited {
		a.registry.admitting.Lock()
		defer a.registry.admitting.Unlock()
		channels := 0
		for _, c := range a.registry.Connections() {
			if c.User == a.userName {
				channels += c.ChannelCount()
			}
		}
		if channels >= limit {
			return reply.NotAllowed.Errorf("number of channels opened for user '%s' has reached the maximum allowed user limit of (%d)", a.userName, limit)
		}
	}
	if err := a.op.Client.Check(quota.Clients, quota.ChannelBytes, "open a channel"); err != nil {
		return reply.NotAllowed.Errorf("%s", reply.From(err).Detail)
	}
	a.addClientBytes(quota.ChannelBytes)
	open()
	return nil
}
