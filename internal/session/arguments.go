package session

import (
	"github.com/settmq/settmq/internal/argument"
	"github.com/settmq/settmq/internal/field"
)

// QueueArgument is for a protocol that has only text; see argument.FromText.
func QueueArgument(name, text string) (v field.Value, known bool) {
	return argument.FromText(name, text)
}
