package connection

import "github.com/settmq/settmq/internal/session"

// Protocol is one connection's state machine. It embeds its *Conn, which has the methods
// of the last group for a protocol that needs nothing else there.
type Protocol interface {
	// These are the reader's, in the order of a connection's life.

	// Handshake reads with Conn.Fill until the client has logged in, and calls Conn.Open.
	// It is cut off after HandshakeTimeout.
	Handshake() error
	// Handle acts on the frames at the start of input, gives its runs to the session, and
	// returns how many bytes it has used. It is called again until it uses none. input is
	// valid during the call, and never longer than LargestInput, so anything longer has to
	// be taken in pieces. An error ends the connection.
	Handle(input []byte) (used int, err error)
	// Resume follows the end of a block, before the deferred frames. It flushes the session.
	Resume()
	// Fail closes a channel that the broker has found at fault. An error ends the connection.
	Fail(session.Failure) error
	// Release closes the session, if it has been opened.
	Release(cause error)
	// Goodbye tells the client why the connection ends, if it can be told.
	Goodbye(cause error)

	// These need Conn.Mu, and append to Conn.Out.

	// EncodeDue encodes the session's Answers and Deliveries.
	EncodeDue()
	// EncodeHeartbeat encodes what the client ignores, if the protocol has such a thing.
	EncodeHeartbeat()

	// DescribeLogin adds what the handshake settled. Any goroutine calls it, from Conn.Open on.
	DescribeLogin(*session.Description)

	// These have defaults, and are the reader's.

	// Read reads once.
	Read() error
	// Unfinished returns the bytes that the protocol holds of a frame that has not ended,
	// other than a body that the session has accepted. The connection pays for them.
	Unfinished() int
	// Attend acts on the protocol's own events, and on session.EventTidy.
	Attend(posted session.Event) error
	// AnnounceBlocked tells the client why it is blocked, or with "" that it is no longer.
	AnnounceBlocked(reason string)
}

// Unfinished is the default of Protocol.Unfinished.
func (*Conn) Unfinished() int { return 0 }

// Attend is the default of Protocol.Attend.
func (*Conn) Attend(session.Event) error { return nil }

// AnnounceBlocked is the default of Protocol.AnnounceBlocked.
func (*Conn) AnnounceBlocked(string) {}
