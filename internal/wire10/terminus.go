package wire10

// Terminus is the source or the target of a link.
type Terminus struct {
	Address Optional[string]
	Durable uint32
	// Expiry is the symbol of the expiry policy, or "" for the default.
	Expiry                       string
	Dynamic                      bool
	NodeProperties, Capabilities Value

	// Only a source has these.
	Distribution                     string
	Filter, DefaultOutcome, Outcomes Value
}

// Decode fills t from a source or a target.
func (t *Terminus) Decode(v Value) error {
	f := v.fields()
	address, present := f.Next().Text()
	*t = Terminus{Address: Optional[string]{Value: address, Present: present}, Durable: f.uint().Value, Expiry: f.text(Symbol)}
	f.skip(1) // the timeout
	t.Dynamic, t.NodeProperties = f.bool(), f.typed(Map)
	if v.Descriptor() == DescSource {
		t.Distribution, t.Filter, t.DefaultOutcome, t.Outcomes = f.text(Symbol), f.typed(Map), f.typed(List), f.Next()
	}
	t.Capabilities = f.Next()
	return f.finish(v.Descriptor())
}

// As returns t as a source or as a target.
func (t Terminus) As(d Descriptor) Value {
	b, mark := StartDescribed(nil, d)
	b = appendUnlessZero(appendOptional(b, t.Address, AppendString), t.Durable, AppendUint)
	b = t.NodeProperties.Append(appendFlag(AppendNull(appendUnlessZero(b, t.Expiry, AppendSymbol)), t.Dynamic))
	if d == DescSource {
		b = t.Outcomes.Append(t.DefaultOutcome.Append(t.Filter.Append(appendUnlessZero(b, t.Distribution, AppendSymbol))))
	}
	return Composite(t.Capabilities.Append(b), mark)
}

// Composite ends the fields of a value that was started on nothing, and returns it.
func Composite(b []byte, mark int) Value { return Encoded(EndFields(b, mark)) }
