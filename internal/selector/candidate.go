package selector

import (
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
)

// Going through a message's headers again is cheaper than an index of them if they have
// no more than fewBytes, and for the first fewSelectors.
const fewBytes, fewSelectors = 256, 4

// Candidate is one message that many selectors judge. However many they are, it goes
// through long headers only a few times. The zero Candidate is ready for Reset.
type Candidate struct {
	message message.Message
	now     clock.Time
	judged  int
	headers map[string]Value // the index, or nil
	// Work is what the judgements have taken, in the units of Judge.
	Work int64
}

// Reset begins with another message. The zero Message lets go of the last.
func (c *Candidate) Reset(m message.Message, now clock.Time) { *c = Candidate{message: m, now: now} }

// Matches reports whether a selector is true for the message.
func (c *Candidate) Matches(s *Selector) bool {
	if c.judged == fewSelectors && len(c.message.Properties()) > fewBytes {
		c.index()
	}
	matches, work := s.judge(c.message, c.now, c.headers)
	c.judged, c.Work = c.judged+1, c.Work+work
	return matches
}

func (c *Candidate) index() {
	c.headers = map[string]Value{}
	for headers := c.message.RawHeaders(); len(headers) > 0; {
		name, rest, err := field.Next(headers)
		if err != nil {
			return
		}
		if _, repeated := c.headers[string(name)]; !repeated {
			c.headers[string(name)] = valueOf(field.Shallow(headers))
		}
		headers, c.Work = rest, c.Work+8*nodeWork
	}
}
