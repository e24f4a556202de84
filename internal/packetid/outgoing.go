package packetid

// ExactlyOnceIDs is how many identifiers the broker's messages with QoS 2 have, from 1 on.
const ExactlyOnceIDs = 1 << 14

// ExactlyOnce returns the identifier of such a message, by its sequence number in its queue.
func ExactlyOnce(seq uint64) uint16 { return uint16(1 + seq%ExactlyOnceIDs) }
