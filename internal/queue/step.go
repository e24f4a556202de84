package queue

// step bounds the messages that a queue goes through under one lock without
// delivering them. The timer carries on from there.
type step struct {
	messages int
	bytes    int64
}

const (
	stepMessages = 2048
	stepBytes    = 4 << 20
)

func (s *step) count(bytes int64) {
	s.messages++
	s.bytes += bytes
}

func (s *step) spent() bool { return s.messages >= stepMessages || s.bytes >= stepBytes }
