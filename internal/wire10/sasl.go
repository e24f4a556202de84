package wire10

// SASLMechanisms is the server's offer.
type SASLMechanisms struct{ Mechanisms Value }

// Append implements Performative.
func (p SASLMechanisms) Append(dst []byte) []byte {
	b, mark := StartDescribed(dst, DescSASLMechanisms)
	return EndFields(p.Mechanisms.Append(b), mark)
}

// SASLInit is the client's choice.
type SASLInit struct {
	Mechanism, Response string
}

// Decode fills p from v.
func (p *SASLInit) Decode(v Value) error {
	f := v.fields()
	*p = SASLInit{Mechanism: f.text(Symbol), Response: f.text(Binary)}
	return f.finish(DescSASLInit)
}

// Append implements Performative.
func (p SASLInit) Append(dst []byte) []byte {
	b, mark := StartDescribed(dst, DescSASLInit)
	return EndFields(AppendBinary(AppendSymbol(b, p.Mechanism), p.Response), mark)
}

// SASLChallenge asks for the response that the client has not sent with its choice.
type SASLChallenge struct{}

// Append implements Performative.
func (SASLChallenge) Append(dst []byte) []byte {
	b, mark := StartDescribed(dst, DescSASLChallenge)
	return EndFields(AppendBinary(b, ""), mark)
}

// SASLResponse answers a challenge.
type SASLResponse struct{ Response string }

// Decode fills p from v.
func (p *SASLResponse) Decode(v Value) error {
	f := v.fields()
	p.Response = f.text(Binary)
	return f.finish(DescSASLResponse)
}

// The codes of a SASLOutcome.
const (
	SASLOK      = 0
	SASLRefused = 1
)

// SASLOutcome ends the exchange.
type SASLOutcome struct{ Code uint8 }

// Decode fills p from v.
func (p *SASLOutcome) Decode(v Value) error {
	f := v.fields()
	p.Code = or(f.ubyte(), SASLRefused)
	return f.finish(DescSASLOutcome)
}

// Append implements Performative.
func (p SASLOutcome) Append(dst []byte) []byte {
	b, mark := StartDescribed(dst, DescSASLOutcome)
	return EndFields(AppendUbyte(b, p.Code), mark)
}
