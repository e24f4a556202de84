package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// MethodID is a class number in the high half and a method number in the low.
type MethodID uint32

const methodIDSize = 4

// Class returns the class number.
func (id MethodID) Class() uint16 { return uint16(id >> 16) }

// Method returns the number of the method within its class.
func (id MethodID) Method() uint16 { return uint16(id) }

// String returns a name such as "queue.declare".
func (id MethodID) String() string {
	if m, ok := methods[id]; ok {
		return m.name
	}
	return fmt.Sprintf("%d.%d", id.Class(), id.Method())
}

// PeekMethodID returns the ID in a method frame's payload, or 0 if it is too short.
func PeekMethodID(payload []byte) MethodID {
	if len(payload) < methodIDSize {
		return 0
	}
	return MethodID(binary.BigEndian.Uint32(payload))
}

// Method is a pointer to one of this package's method structs. Reserved fields
// are left out of them.
type Method interface {
	ID() MethodID
	fields(*codec)
}

// The ways in which a method can be wrong, besides its field tables.
var (
	ErrUnknownMethod = errors.New("unknown method")
	errMethodShort   = errors.New("method ends before its last field")
	errMethodLong    = errors.New("method has bytes after its last field")
	ErrNotUTF8       = errors.New("short string is not UTF-8")
)

// DecodeMethod decodes a method frame's payload. The result does not alias it.
func DecodeMethod(payload []byte) (Method, error) {
	if len(payload) < methodIDSize {
		return nil, errMethodShort
	}
	id := PeekMethodID(payload)
	known, ok := methods[id]
	if !ok {
		return nil, fmt.Errorf("%w %v", ErrUnknownMethod, id)
	}
	m := known.create()
	c := codec{decoding: true, buf: payload[methodIDSize:]}
	m.fields(&c)
	if len(c.buf) > 0 {
		c.fail(errMethodLong)
	}
	if c.err != nil {
		return nil, malformed(id, c.err)
	}
	return m, nil
}

func malformed(id MethodID, err error) error { return fmt.Errorf("cannot decode %v: %w", id, err) }

// AppendMethod appends a method frame. A short string is cut to 255 bytes, and
// a reply text so cut ends in "...".
func AppendMethod(dst []byte, channel uint16, m Method) []byte {
	dst = AppendFrameHeader(dst, FrameMethod, channel, 0)
	start := len(dst)
	c := codec{buf: binary.BigEndian.AppendUint32(dst, uint32(m.ID()))}
	m.fields(&c)
	binary.BigEndian.PutUint32(c.buf[start-4:], uint32(len(c.buf)-start))
	return append(c.buf, FrameEnd)
}

func create[T any, P interface {
	*T
	Method
}]() Method {
	return P(new(T))
}

var methods = map[MethodID]struct {
	name   string
	create func() Method
}{
	IDConnectionStart:          {"connection.start", create[ConnectionStart]},
	IDConnectionStartOk:        {"connection.start-ok", create[ConnectionStartOk]},
	IDConnectionSecure:         {"connection.secure", create[ConnectionSecure]},
	IDConnectionSecureOk:       {"connection.secure-ok", create[ConnectionSecureOk]},
	IDConnectionTune:           {"connection.tune", create[ConnectionTune]},
	IDConnectionTuneOk:         {"connection.tune-ok", create[ConnectionTuneOk]},
	IDConnectionOpen:           {"connection.open", create[ConnectionOpen]},
	IDConnectionOpenOk:         {"connection.open-ok", create[ConnectionOpenOk]},
	IDConnectionClose:          {"connection.close", create[ConnectionClose]},
	IDConnectionCloseOk:        {"connection.close-ok", create[ConnectionCloseOk]},
	IDConnectionBlocked:        {"connection.blocked", create[ConnectionBlocked]},
	IDConnectionUnblocked:      {"connection.unblocked", create[ConnectionUnblocked]},
	IDConnectionUpdateSecret:   {"connection.update-secret", create[ConnectionUpdateSecret]},
	IDConnectionUpdateSecretOk: {"connection.update-secret-ok", create[ConnectionUpdateSecretOk]},
	IDChannelOpen:              {"channel.open", create[ChannelOpen]},
	IDChannelOpenOk:            {"channel.open-ok", create[ChannelOpenOk]},
	IDChannelFlow:              {"channel.flow", create[ChannelFlow]},
	IDChannelFlowOk:            {"channel.flow-ok", create[ChannelFlowOk]},
	IDChannelClose:             {"channel.close", create[ChannelClose]},
	IDChannelCloseOk:           {"channel.close-ok", create[ChannelCloseOk]},
	IDAccessRequest:            {"access.request", create[AccessRequest]},
	IDAccessRequestOk:          {"access.request-ok", create[AccessRequestOk]},
	IDExchangeDeclare:          {"exchange.declare", create[ExchangeDeclare]},
	IDExchangeDeclareOk:        {"exchange.declare-ok", create[ExchangeDeclareOk]},
	IDExchangeDelete:           {"exchange.delete", create[ExchangeDelete]},
	IDExchangeDeleteOk:         {"exchange.delete-ok", create[ExchangeDeleteOk]},
	IDExchangeBind:             {"exchange.bind", create[ExchangeBind]},
	IDExchangeBindOk:           {"exchange.bind-ok", create[ExchangeBindOk]},
	IDExchangeUnbind:           {"exchange.unbind", create[ExchangeUnbind]},
	IDExchangeUnbindOk:         {"exchange.unbind-ok", create[ExchangeUnbindOk]},
	IDQueueDeclare:             {"queue.declare", create[QueueDeclare]},
	IDQueueDeclareOk:           {"queue.declare-ok", create[QueueDeclareOk]},
	IDQueueBind:                {"queue.bind", create[QueueBind]},
	IDQueueBindOk:              {"queue.bind-ok", create[QueueBindOk]},
	IDQueuePurge:               {"queue.purge", create[QueuePurge]},
	IDQueuePurgeOk:             {"queue.purge-ok", create[QueuePurgeOk]},
	IDQueueDelete:              {"queue.delete", create[QueueDelete]},
	IDQueueDeleteOk:            {"queue.delete-ok", create[QueueDeleteOk]},
	IDQueueUnbind:              {"queue.unbind", create[QueueUnbind]},
	IDQueueUnbindOk:            {"queue.unbind-ok", create[QueueUnbindOk]},
	IDBasicQos:                 {"basic.qos", create[BasicQos]},
	IDBasicQosOk:               {"basic.qos-ok", create[BasicQosOk]},
	IDBasicConsume:             {"basic.consume", create[BasicConsume]},
	IDBasicConsumeOk:           {"basic.consume-ok", create[BasicConsumeOk]},
	IDBasicCancel:              {"basic.cancel", create[BasicCancel]},
	IDBasicCancelOk:            {"basic.cancel-ok", create[BasicCancelOk]},
	IDBasicPublish:             {"basic.publish", create[BasicPublish]},
	IDBasicReturn:              {"basic.return", create[BasicReturn]},
	IDBasicDeliver:             {"basic.deliver", create[BasicDeliver]},
	IDBasicGet:                 {"basic.get", create[BasicGet]},
	IDBasicGetOk:               {"basic.get-ok", create[BasicGetOk]},
	IDBasicGetEmpty:            {"basic.get-empty", create[BasicGetEmpty]},
	IDBasicAck:                 {"basic.ack", create[BasicAck]},
	IDBasicReject:              {"basic.reject", create[BasicReject]},
	IDBasicRecoverAsync:        {"basic.recover-async", create[BasicRecoverAsync]},
	IDBasicRecover:             {"basic.recover", create[BasicRecover]},
	IDBasicRecoverOk:           {"basic.recover-ok", create[BasicRecoverOk]},
	IDBasicNack:                {"basic.nack", create[BasicNack]},
	IDConfirmSelect:            {"confirm.select", create[ConfirmSelect]},
	IDConfirmSelectOk:          {"confirm.select-ok", create[ConfirmSelectOk]},
	IDTxSelect:                 {"tx.select", create[TxSelect]},
	IDTxSelectOk:               {"tx.select-ok", create[TxSelectOk]},
	IDTxCommit:                 {"tx.commit", create[TxCommit]},
	IDTxCommitOk:               {"tx.commit-ok", create[TxCommitOk]},
	IDTxRollback:               {"tx.rollback", create[TxRollback]},
	IDTxRollbackOk:             {"tx.rollback-ok", create[TxRollbackOk]},
}
