package vhost

import (
	"iter"

	"github.com/settmq/settmq/internal/queue"
)

// This file is the state of QoS 2. Each step of it is in the same commit as what the step
// does to a message, and its answer waits for that commit.

// Received reports whether the client's message with this identifier has been published
// and not yet released.
func (s *MQTTSession) Received(id uint16) bool { return s.received.Has(id) }

// AllReceived returns those identifiers.
func (s *MQTTSession) AllReceived() iter.Seq[uint16] { return s.received.All() }

// ReceivedCount returns how many those are.
func (s *MQTTSession) ReceivedCount() int { return s.received.Len() }

// Released returns the identifiers of the broker's messages that wait for PUBCOMP.
func (s *MQTTSession) Released() iter.Seq[uint16] { return s.released.All() }

// MQTTAcks is a run of a client's acknowledgements.
type MQTTAcks struct {
	// Pubrec, Pubrel and Pubcomp are the identifiers in the packets of those types.
	Pubrec, Pubrel, Pubcomp []uint16
}

// Acknowledge removes the messages that a client has taken, and moves identifiers on.
func (s *MQTTSession) Acknowledge(a *Access, taken []queue.Receipt, acks *MQTTAcks) {
	a.op.Begin()
	defer a.op.End()
	a.op.Settle(taken, queue.Ack)
	if len(acks.Pubrec)+len(acks.Pubrel)+len(acks.Pubcomp) == 0 {
		return
	}
	for _, id := range acks.Pubrel {
		s.received.Remove(id)
	}
	for _, id := range acks.Pubrec {
		s.released.Add(id)
	}
	for _, id := range acks.Pubcomp {
		s.released.Remove(id)
	}
	s.touch()
}

// TakeUnreceived returns the sequence numbers of the QoS 2 messages that had been sent and
// not answered when the last connection ended. They are true only until the next is sent, so
// they leave the record.
func (s *MQTTSession) TakeUnreceived(a *Access) (seqs []uint64) {
	a.op.Begin()
	defer a.op.End()
	seqs, s.unreceived = s.unreceived, nil
	s.touch()
	return seqs
}
