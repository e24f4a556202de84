package wire

// The methods of class confirm.
const (
	IDConfirmSelect   MethodID = 85<<16 | 10
	IDConfirmSelectOk MethodID = 85<<16 | 11
)

// ConfirmSelect turns on publisher confirms.
type ConfirmSelect struct{ NoWait bool }

func (*ConfirmSelect) ID() MethodID      { return IDConfirmSelect }
func (m *ConfirmSelect) fields(c *codec) { c.bits(&m.NoWait) }

// ConfirmSelectOk answers ConfirmSelect.
type ConfirmSelectOk struct{}

func (*ConfirmSelectOk) ID() MethodID  { return IDConfirmSelectOk }
func (*ConfirmSelectOk) fields(*codec) {}
