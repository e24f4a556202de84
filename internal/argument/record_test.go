package argument

import (
	"fmt"
	"testing"

	"github.com/settmq/settmq/internal/record"
	"github.com/settmq/settmq/internal/stream"
)

func TestRecordOfArguments(t *testing.T) {
	lines := []string{"argument " + QueueType}
	for _, a := range arguments {
		for _, typ := range a.types {
			lines = append(lines, fmt.Sprint("argument ", a.name, " ", typ))
		}
	}
	for _, key := range policyKeys {
		for _, typ := range key.types {
			lines = append(lines, fmt.Sprint("policy ", key.name, " ", typ))
		}
	}
	for _, name := range []string{stream.OffsetHeader, StreamGroup, ConsumerPriority, StreamFilter, StreamUnfiltered, GroupHeader, "x-selector"} {
		lines = append(lines, "consume "+name)
	}
	record.Check(t, "arguments.txt", lines)
}
