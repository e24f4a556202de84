package vhost

import (
	"fmt"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/persistence"
)

// RecoveryVHost holds the queues that a repair makes for messages whose own is
// lost. It is a vhost of its own because nothing says who may read them.
const RecoveryVHost = "settmq-recovered"

// RecoveryRecords returns the name and the stored form of a queue that takes over
// the messages stored under id.
func (r *Registry) RecoveryRecords(id uint64) (name string, writes []persistence.Write) {
	put := func(key []byte, fields ...field.Field) {
		writes = append(writes, persistence.Write{Key: key, Value: commit.Seal(key, field.Append(nil, fields))})
	}
	vhostID := uint64(1 << 63) // past every id that is handed out
	if v := r.VHost(RecoveryVHost); v != nil {
		vhostID = v.id
	} else {
		put(commit.KindVHost.Key(vhostID), textField("name", RecoveryVHost), textField("description", "Messages whose queues were lost"))
	}
	name = fmt.Sprintf("recovered-%d", id)
	// Dead letters that waited for their target come to rest in the queue itself.
	put(commit.KindQueue.Key(vhostID, id), textField("name", name),
		argumentsField(field.Table{textField("x-dead-letter-exchange", ""), textField("x-dead-letter-routing-key", name)}))
	return name, writes
}
