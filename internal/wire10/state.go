package wire10

// The outcomes that have no fields.
var (
	Accepted = Composite(StartDescribed(nil, DescAccepted))
	Released = Composite(StartDescribed(nil, DescReleased))
)

// Rejected returns the outcome of that name.
func Rejected(e *Error) Value { return Encoded(appendWithError(nil, DescRejected, e)) }

// Declared returns the outcome of a declare.
func Declared(transaction []byte) Value {
	b, mark := StartDescribed(nil, DescDeclared)
	return Composite(AppendBinary(b, transaction), mark)
}

// InTransaction returns the state of a delivery whose outcome is a part of a transaction.
func InTransaction(transaction []byte, outcome Value) Value {
	b, mark := StartDescribed(nil, DescTransactionalState)
	return Composite(outcome.Append(AppendBinary(b, transaction)), mark)
}

// State is the state of a delivery. It aliases its frame.
type State struct {
	// Transaction is nil unless the outcome is a part of one.
	Transaction []byte
	// Outcome is null if there is none yet.
	Outcome Value

	// The fields of a modified outcome.
	Failed, Undeliverable bool
	Annotations           Value
}

// Decode fills s from v, which may be null.
func (s *State) Decode(v Value) error {
	*s = State{Outcome: v}
	if v.Descriptor() == DescTransactionalState {
		f := v.fields()
		id := f.typed(Binary)
		f.need(!id.IsNull(), "txn-id")
		s.Transaction, s.Outcome = id.data, f.typed(List)
		if err := f.finish(DescTransactionalState); err != nil {
			return err
		}
	}
	switch s.Outcome.Descriptor() {
	case DescReceived:
		s.Outcome = Value{}
	case DescModified:
		f := s.Outcome.fields()
		s.Failed, s.Undeliverable, s.Annotations = f.bool(), f.bool(), f.typed(Map)
		if err := s.Annotations.Check(); err != nil {
			f.fail(err)
		}
		return f.finish(DescModified)
	}
	return nil
}

// Discharge asks a coordinator to end a transaction.
type Discharge struct {
	Transaction []byte
	Fail        bool
}

// Decode fills d from v.
func (d *Discharge) Decode(v Value) error {
	f := v.fields()
	*d = Discharge{Transaction: f.typed(Binary).data, Fail: f.bool()}
	return f.finish(DescDischarge)
}
