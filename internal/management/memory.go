package management

import (
	"github.com/settmq/settmq/internal/management/metrics"
)

// erlangParts are those of RabbitMQ's breakdown that nothing here answers to.
var erlangParts = []string{
	"atom", "code", "connection_channels", "connection_other", "connection_readers", "connection_writers", "metadata_store",
	"metadata_store_ets", "metrics", "mgmt_db", "mnesia", "msg_index", "other_ets", "plugins", "queue_procs", "quorum_ets",
	"quorum_queue_dlx_procs", "quorum_queue_procs", "reserved_unallocated", "stream_queue_coordinator_procs", "stream_queue_procs",
	"stream_queue_replica_reader_procs",
}

// memoryOf breaks a node's memory down, in bytes or in percent. Messages go under
// binary as in RabbitMQ, and the rest of what is in use under other_proc.
func (s *Server) memoryOf(node string, relative bool) value {
	if node != s.config.NodeName {
		return "not_available"
	}
	total := metrics.MemoryUsed()
	unused := metrics.RuntimeCount("/memory/classes/heap/free:bytes") + metrics.RuntimeCount("/memory/classes/heap/unused:bytes")
	inUse := metrics.RuntimeCount("/memory/classes/heap/objects:bytes") + metrics.RuntimeCount("/memory/classes/heap/stacks:bytes")
	messages := min(s.admin.MessageBytes(), inUse)
	parts := map[string]int64{
		"binary": messages, "other_proc": inUse - messages, "allocated_unused": unused, "other_system": max(total-inUse-unused, 0),
	}
	o := object{"strategy": "allocated", "total": object{"rss": total, "allocated": total, "erlang": max(total-unused, 0)}}
	if relative {
		o = object{"total": 100}
	}
	for _, name := range erlangParts {
		o[name] = 0
	}
	for name, bytes := range parts {
		o[name] = bytes
		if relative {
			o[name] = (200*bytes + total) / (2 * total)
		}
	}
	return o
}

func (s *Server) getMemory(relative bool) func(*request) error {
	return s.onNode(func(r *request) error { return r.show(object{"memory": s.memoryOf(r.PathValue("node"), relative)}) })
}

func getTableMemory(r *request) error { return r.show(object{"ets_tables_memory": object{"total": 0}}) }
