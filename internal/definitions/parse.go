// Package definitions owns the JSON forms that RabbitMQ gives to a broker's
// definitions.
package definitions

import (
	"errors"

	"github.com/settmq/settmq/internal/vhost"
)

// MaxBytes is the size of the largest definitions file.
const MaxBytes = 32 << 20

// Skipped is an entry that was left out, since the broker has no such feature.
type Skipped struct {
	Entry  string `json:"entry"`
	Reason string `json:"reason"`
}

// Parse reads a definitions file.
func Parse([]byte, string) (*vhost.Definitions, []Skipped, error) {
	return nil, nil, errors.New("definitions cannot be imported yet")
}
