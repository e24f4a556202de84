package carry

import (
	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/vhost"
)

// Kind says what a notice tells. The values cross the network, so new ones go at the end.
type Kind uint8

// The kinds.
const (
	// Reply answers the stream's last call.
	Reply Kind = iota + 1
	// Deliveries is a batch. The next follows Written, unless a cancel needs one sooner.
	Deliveries
	// Committed says that the changes of all calls up to Serial are synced.
	Committed
	// Event has session events in Number. With none, it only wakes the reader.
	Event
	// Closed asks for the client to be closed for the answer's Fault, or with none cut off.
	Closed
	// Yield says that another MQTT client wants the session.
	Yield
	// Alarm is for no stream, and has the leader's alarm in the answer's Text.
	Alarm
)

// Notice is one thing that the leader tells a stream.
type Notice struct {
	Stream uint64
	Kind   Kind
	Serial uint64
	// Number and Flag are the call's own result, if it has one.
	Number uint64
	Flag   bool
	// Stored says that a notice of Committed will follow for the call.
	Stored bool
	// Holds is for the next Session.Holds.
	Holds bool
	// Stale says that an exchange has been deleted since the last reply.
	Stale bool
	// Outcomes are those of publications; see vhost.Outcomes.
	Outcomes   vhost.Outcomes
	Deliveries []Delivery
	// Answer is nil in the notices that messages cause.
	Answer *Answer
}

// Delivery is one for the consumer with that ID.
type Delivery struct {
	Consumer uint64
	queue.Parcel
}

// Answer holds the results of the rarer calls. Each has a few.
type Answer struct {
	Fault *Fault
	// User is in any reply once the session's user has changed.
	User     *auth.User
	Text     string
	Status   vhost.QueueStatus
	Queue    vhost.QueueDescription
	Bindings []vhost.BindingDefinition
	Target   vhost.Target
	Progress vhost.Progress
	Failures []Failure
	MQTT     *MQTT
}

// Fault is an error.
type Fault struct {
	// Code is 0 unless it is a refusal, and Text is then that refusal's detail.
	Code reply.Code
	Text string
	// Cause, if not 0, numbers an error that callers test for.
	Cause uint8
}

// Failure is the fault of a channel, or of a consumer that could not subscribe again.
type Failure struct {
	Channel  uint16
	Consumer uint64
	Fault    Fault
}
