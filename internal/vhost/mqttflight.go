package vhost

import (
	"iter"
	"maps"
	"slices"

	"github.com/settmq/settmq/internal/packetid"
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
	// Reserve is the sequence numbers of the messages that are to be sent once it is committed.
	Reserve []uint64
}

// Empty reports whether the run has no step of QoS 2.
func (a *MQTTAcks) Empty() bool {
	return len(a.Pubrec)+len(a.Pubrel)+len(a.Pubcomp)+len(a.Reserve) == 0
}

// Acknowledge removes the messages that a client has taken, and moves identifiers on.
func (s *MQTTSession) Acknowledge(a *Access, taken []queue.Receipt, acks *MQTTAcks) {
	a.op.Begin()
	defer a.op.End()
	a.op.Settle(taken, queue.Ack)
	if acks.Empty() {
		return
	}
	for _, id := range acks.Pubrel {
		s.received.Remove(id)
	}
	for _, id := range acks.Pubrec {
		s.released.Add(id)
		delete(s.unreceived, id)
	}
	for _, id := range acks.Pubcomp {
		s.released.Remove(id)
	}
	for _, seq := range acks.Reserve {
		s.reserve(seq)
	}
	if len(s.unreceived) == 0 {
		s.unreceived = nil
	}
	s.touch()
}

// Unreceived returns the sequence numbers of the broker's messages that may have been sent, and
// have had no PUBREC.
func (s *MQTTSession) Unreceived() []uint64 { return slices.Sorted(maps.Values(s.unreceived)) }

func (s *MQTTSession) reserve(seq uint64) {
	if s.unreceived == nil {
		s.unreceived = map[uint16]uint64{}
	}
	s.unreceived[packetid.ExactlyOnce(seq)] = seq
}
