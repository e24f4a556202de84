package integration

import (
	"testing"

	"github.com/settmq/settmq/broker/brokertest"
)

func newServer(t *testing.T) server { return brokertest.New(t) }
