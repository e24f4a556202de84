package session

import (
	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
)

// core is the broker below a session. The session keeps what its client knows: tags,
// confirms, transactions. The core has the queues.
//
// On a single node it is local, which makes the calls on this process's vhost. On a cluster's
// member it is carried, which has the leader make them, whichever node that is.
//
// Methods are the reader's, and called with no lock held, unless they say otherwise.
type core interface {
	Topology
	Nodes

	// open returns the intake for the session's messages.
	open(user *auth.User, vhost string) (*vhost.Intake, error)
	// renew returns the token's user, or nil if the session has not logged in with a token.
	renew(token string) (*auth.User, error)
	// close follows the release of every channel, and free the end of the writer.
	close()
	free()
	// inputCame follows each read from the client, and tidy a burst.
	inputCame()
	tidy()
	recheck() []Failure
	overdue() []Failure

	// openChannel runs add if there is room for the channel.
	openChannel(ch *Channel, add func()) error
	releaseChannel(*Channel)
	closeChannel(*Channel)

	// publish and commit are those of vhost.Access.
	publish(*publishRun) (stored bool)
	commit(*Channel, *transaction) error

	// These are those of commit.Committer. All but the first two may be called under the mutex.
	throttle()
	awaitCommit() error
	askForCommit() Epoch
	committed(Epoch) bool
	wakeWriterAfter(Epoch)

	// A consumer gets nothing before start, or after stop. It keeps its place until cancel.
	subscribe(ch *Channel, name string, sub Subscription) (*Consumer, error)
	start(*Consumer)
	stop(...*Consumer)
	cancel(...*Consumer)
	grant(*Consumer, Grant)
	sharePrefetch(ch *Channel, n int)
	// pause is called under the mutex, by either goroutine.
	pause(ch *Channel, paused bool)
	resume(*Channel)

	get(ch *Channel, name string, noAck bool) (d Delivery, left int, err error)
	settle(queue.Settlement)
	undeliver([]Delivery)

	// These are called under the mutex. take and withdraw are those of outbox.Outbox, and the
	// others tell operators.
	take(spare []Delivery) (due []Delivery, wait Epoch)
	withdraw(pick func(*Consumer) bool) []Delivery
	noteConsumer(c *Consumer, begun bool)
	noteDelivery(ch *Channel, d *Delivery)

	// written is the writer's, after each write. With refill, more deliveries may come.
	written(w Write, autoAcked []queue.Receipt, refill bool)

	attachMQTT(*Channel, MQTTClient) (state mqttCore, present bool, err error)
}

// mqttCore is the part of a core that has an MQTT client's session; see vhost.MQTTSession.
type mqttCore interface {
	Stored() bool
	Received(id uint16) bool
	ReceivedCount() int
	Shares() map[string]field.Table

	inFlight() (released []uint16, unreceived []uint64)
	bindings(queue string) ([]BindingDefinition, bool)
	declareOwnQueue(name string, arguments field.Table) error
	join(queue string, subscription field.Table) error
	unjoin(queue string)
	replay(queue, filter, from string) (next string, err error)
	publish(run []Publication, extras []MQTTExtra) (stored bool, n int, err error)
	acknowledge([]queue.Receipt, *MQTTAcks)
	entrust(leave func() MQTTLeave)
	leave(MQTTLeave)
}
