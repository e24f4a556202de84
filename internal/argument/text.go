package argument

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/settmq/settmq/internal/field"
)

// FromText returns the value of a queue argument that came as text, in the type that the
// argument takes. A value that it does not take is left for Validate to refuse.
func FromText(name, text string) (v field.Value, known bool) {
	text = strings.TrimSpace(text)
	i := slices.IndexFunc(arguments, func(a argument) bool { return a.name == name })
	if i < 0 {
		return field.String(text), name == QueueType
	}
	typed := field.String(text)
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		typed = field.Int(n)
	} else if f, err := strconv.ParseFloat(text, 64); err == nil && !math.IsNaN(f) && !math.IsInf(f, 0) {
		typed = field.Float(f)
	} else if on := strings.EqualFold(text, "true"); on || strings.EqualFold(text, "false") {
		typed = field.Bool(on)
	}
	if check := arguments[i].check; check(typed) != "" && check(field.String(text)) == "" {
		return field.String(text), true // an exchange may be called 7
	}
	return typed, true
}
