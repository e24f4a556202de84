package wire10

import "math"

// Each performative has the fields that the broker reads or writes, with the
// specification's defaults filled in. A field of type Value aliases the frame.

// Open begins a connection.
type Open struct {
	ContainerID, Hostname string
	MaxFrameSize          uint32
	ChannelMax            uint16
	IdleTimeout           uint32 // in milliseconds; 0 for none
	Offered, Properties   Value
}

// Decode fills p from v.
func (p *Open) Decode(v Value) error {
	f := v.fields()
	*p = Open{
		ContainerID: f.text(String), Hostname: f.text(String), MaxFrameSize: or(f.uint(), math.MaxUint32),
		ChannelMax: or(f.ushort(), math.MaxUint16), IdleTimeout: f.uint().Value,
	}
	f.skip(2) // locales
	p.Offered = f.Next()
	f.skip(1)
	p.Properties = f.typed(Map)
	return f.finish(DescOpen)
}

// Append implements Performative.
func (p Open) Append(dst []byte) []byte {
	b, mark := StartDescribed(dst, DescOpen)
	b = appendUnlessZero(AppendString(b, p.ContainerID), p.Hostname, AppendString)
	b = AppendUshort(AppendUint(b, p.MaxFrameSize), p.ChannelMax)
	b = AppendNull(AppendNull(appendUnlessZero(b, p.IdleTimeout, AppendUint)))
	return EndFields(p.Properties.Append(AppendNull(p.Offered.Append(b))), mark)
}

// Begin begins a session.
type Begin struct {
	RemoteChannel                                  Optional[uint16]
	NextOutgoingID, IncomingWindow, OutgoingWindow uint32
	HandleMax                                      uint32
}

// Decode fills p from v.
func (p *Begin) Decode(v Value) error {
	f := v.fields()
	*p = Begin{
		RemoteChannel: f.ushort(), NextOutgoingID: f.mandatoryUint("next-outgoing-id"), IncomingWindow: f.mandatoryUint("incoming-window"),
		OutgoingWindow: f.mandatoryUint("outgoing-window"), HandleMax: or(f.uint(), math.MaxUint32),
	}
	return f.finish(DescBegin)
}

// Append implements Performative.
func (p Begin) Append(dst []byte) []byte {
	b, mark := StartDescribed(dst, DescBegin)
	b = AppendUint(appendOptional(b, p.RemoteChannel, AppendUshort), p.NextOutgoingID)
	return EndFields(AppendUint(AppendUint(AppendUint(b, p.IncomingWindow), p.OutgoingWindow), p.HandleMax), mark)
}

// How the sender on a link settles.
const (
	SendUnsettled = 0
	SendSettled   = 1
	SendMixed     = 2
)

// Attach attaches a link.
type Attach struct {
	Name     string
	Handle   uint32
	Receiver bool // the role of who sends the frame
	SendMode uint8
	// SettleSecond says that the receiver settles only after the sender has.
	SettleSecond   bool
	Source, Target Value
	// Resuming says that there are deliveries left from an earlier attachment.
	Resuming             bool
	InitialDeliveryCount uint32
	MaxMessageSize       uint64 // 0 for no limit
	Offered, Properties  Value
}

// Decode fills p from v.
func (p *Attach) Decode(v Value) error {
	f := v.fields()
	*p = Attach{
		Name: f.text(String), Handle: f.mandatoryUint("handle"), Receiver: f.bool(), SendMode: or(f.ubyte(), SendMixed),
		SettleSecond: f.ubyte().Value == 1, Source: f.typed(List), Target: f.typed(List),
	}
	unsettled, incomplete := f.typed(Map).Items(), f.bool()
	p.Resuming = unsettled.More() || incomplete
	p.InitialDeliveryCount, p.MaxMessageSize, p.Offered = f.uint().Value, optionalNumber[uint64](&f, Ulong).Value, f.Next()
	f.skip(1)
	p.Properties = f.typed(Map)
	return f.finish(DescAttach)
}

// Append implements Performative.
func (p Attach) Append(dst []byte) []byte {
	b, mark := StartDescribed(dst, DescAttach)
	b = AppendUbyte(AppendBool(AppendUint(AppendString(b, p.Name), p.Handle), p.Receiver), p.SendMode)
	var receiveMode uint8
	if p.SettleSecond {
		receiveMode = 1
	}
	b = AppendNull(AppendNull(p.Target.Append(p.Source.Append(AppendUbyte(b, receiveMode)))))
	b = appendOptional(b, Optional[uint32]{Value: p.InitialDeliveryCount, Present: !p.Receiver}, AppendUint)
	b = p.Offered.Append(appendUnlessZero(b, p.MaxMessageSize, AppendUlong))
	return EndFields(p.Properties.Append(AppendNull(b)), mark)
}

// Flow gives the state of a session's windows, and with a handle that of a link's credit.
type Flow struct {
	NextIncomingID                                 Optional[uint32]
	IncomingWindow, NextOutgoingID, OutgoingWindow uint32
	Handle, DeliveryCount, LinkCredit, Available   Optional[uint32]
	Drain, Echo                                    bool
	// Transactional says that it asks for deliveries as a part of a transaction.
	Transactional bool
}

// Decode fills p from v.
func (p *Flow) Decode(v Value) error {
	f := v.fields()
	*p = Flow{
		NextIncomingID: f.uint(), IncomingWindow: f.mandatoryUint("incoming-window"),
		NextOutgoingID: f.mandatoryUint("next-outgoing-id"), OutgoingWindow: f.mandatoryUint("outgoing-window"),
		Handle: f.uint(), DeliveryCount: f.uint(), LinkCredit: f.uint(), Available: f.uint(), Drain: f.bool(), Echo: f.bool(),
	}
	_, p.Transactional = f.typed(Map).Lookup("txn-id")
	return f.finish(DescFlow)
}

// Append implements Performative.
func (p Flow) Append(dst []byte) []byte {
	b, mark := StartDescribed(dst, DescFlow)
	b = appendOptional(b, p.NextIncomingID, AppendUint)
	b = AppendUint(AppendUint(AppendUint(b, p.IncomingWindow), p.NextOutgoingID), p.OutgoingWindow)
	for _, n := range [...]Optional[uint32]{p.Handle, p.DeliveryCount, p.LinkCredit, p.Available} {
		b = appendOptional(b, n, AppendUint)
	}
	return EndFields(appendFlag(appendFlag(b, p.Drain), p.Echo), mark)
}

// Transfer carries a message, or a part of one, as its payload.
type Transfer struct {
	Handle        uint32
	DeliveryID    Optional[uint32]
	Format        uint32
	Settled, More bool
	State         Value
	Aborted       bool
}

// Decode fills p from v.
func (p *Transfer) Decode(v Value) error {
	f := v.fields()
	*p = Transfer{Handle: f.mandatoryUint("handle"), DeliveryID: f.uint()}
	f.skip(1) // the tag is only for resuming
	p.Format, p.Settled, p.More = f.uint().Value, f.bool(), f.bool()
	if f.More() {
		f.skip(1)
		p.State = f.typed(List)
		f.skip(1)
		p.Aborted = f.bool()
	}
	return f.finish(DescTransfer)
}

// MaxTransferSize is the most that a frame takes before its payload, if it has no state.
const MaxTransferSize = FrameHeaderSize + 32

// Append implements Performative. The delivery's id is also its tag.
func (p Transfer) Append(dst []byte) []byte {
	b, mark := StartDescribed(dst, DescTransfer)
	b = appendOptional(AppendUint(b, p.Handle), p.DeliveryID, AppendUint)
	if p.DeliveryID.Present {
		b = appendNumber(append(b, codeBinary8, 4), uint64(p.DeliveryID.Value), 4)
	} else {
		b = AppendNull(b)
	}
	b = AppendBool(AppendBool(AppendUint(b, p.Format), p.Settled), p.More)
	if p.State.IsNull() && !p.Aborted {
		return end(b, mark, codeList8, 6)
	}
	return EndFields(appendFlag(AppendNull(p.State.Append(AppendNull(b))), p.Aborted), mark)
}

// Disposition gives the state of a range of deliveries.
type Disposition struct {
	Receiver    bool // the role of who sends the frame
	First, Last uint32
	Settled     bool
	State       Value
}

// Decode fills p from v.
func (p *Disposition) Decode(v Value) error {
	f := v.fields()
	*p = Disposition{Receiver: f.bool(), First: f.mandatoryUint("first")}
	p.Last, p.Settled, p.State = or(f.uint(), p.First), f.bool(), f.typed(List)
	return f.finish(DescDisposition)
}

// Append implements Performative.
func (p Disposition) Append(dst []byte) []byte {
	b, mark := StartDescribed(dst, DescDisposition)
	b = AppendUint(AppendBool(b, p.Receiver), p.First)
	b = appendOptional(b, Optional[uint32]{Value: p.Last, Present: p.Last != p.First}, AppendUint)
	return EndFields(p.State.Append(AppendBool(b, p.Settled)), mark)
}

// Detach detaches a link.
type Detach struct {
	Handle uint32
	Closed bool
	Error  *Error
}

// Decode fills p from v.
func (p *Detach) Decode(v Value) error {
	f := v.fields()
	*p = Detach{Handle: f.mandatoryUint("handle"), Closed: f.bool(), Error: f.error()}
	return f.finish(DescDetach)
}

// Append implements Performative.
func (p Detach) Append(dst []byte) []byte {
	b, mark := StartDescribed(dst, DescDetach)
	return EndFields(appendError(appendFlag(AppendUint(b, p.Handle), p.Closed), p.Error), mark)
}

// End ends a session.
type End struct{ Error *Error }

// Append implements Performative.
func (p End) Append(dst []byte) []byte { return appendWithError(dst, DescEnd, p.Error) }

// Close ends a connection.
type Close struct{ Error *Error }

// Append implements Performative.
func (p Close) Append(dst []byte) []byte { return appendWithError(dst, DescClose, p.Error) }

func appendWithError(dst []byte, d Descriptor, e *Error) []byte {
	b, mark := StartDescribed(dst, d)
	return EndFields(appendError(b, e), mark)
}

// ErrorIn returns the error of an end, a close or a rejected outcome, or nil.
func ErrorIn(v Value) *Error {
	f := v.fields()
	return f.error()
}
