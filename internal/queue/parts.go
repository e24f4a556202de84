package queue

import "github.com/settmq/settmq/internal/quota"

// What the parts count for that a queue makes only once it needs them. Messages and policies
// bring them about, so they cannot be refused, but they leave less room for new definitions.
const (
	logBytes      = 512
	getterBytes   = 256
	streamBytes   = 1024
	holdBytes     = 1024
	scheduleBytes = 512
	orderBytes    = 1024
	keysBytes     = 768
	historyBytes  = 2560
)

// countParts brings the quota up to date with the queue's parts. It needs the queue's lock.
func (q *Queue) countParts() {
	var bytes int32
	if !q.deleted {
		bytes = int32(len(q.logs.Logs()))*logBytes + bytesOf(q.getter, getterBytes) + bytesOf(q.stream, streamBytes) +
			bytesOf(q.hold, holdBytes) + bytesOf(q.schedule, scheduleBytes) + bytesOf(q.order, orderBytes) +
			bytesOf(q.twins, keysBytes) + bytesOf(q.seen, keysBytes) + bytesOf(q.keyHolds, keysBytes) + bytesOf(q.history, historyBytes)
	}
	if bytes == q.partBytes {
		return
	}
	kind := quota.Topology
	if q.feed != nil && q.feed.lone() {
		kind = quota.Clients
	}
	q.host.Tenant().Add(kind, int64(bytes-q.partBytes))
	q.partBytes = bytes
}

func bytesOf[T any](part *T, bytes int32) int32 {
	if part == nil {
		return 0
	}
	return bytes
}
