package bench

import "fmt"

// confirms checks that each publish is confirmed once. A broker may confirm in
// any order.
type confirms struct {
	floor uint64              // every tag up to here is confirmed
	ahead map[uint64]struct{} // the confirmed tags above floor
}

func (c *confirms) count() uint64 { return c.floor + uint64(len(c.ahead)) }

func (c *confirms) add(tag uint64, multiple bool, published uint64) error {
	if tag > published || tag == 0 {
		return fmt.Errorf("the broker confirmed publish %d, which was never sent", tag)
	}
	_, seen := c.ahead[tag]
	switch {
	case multiple:
		for len(c.ahead) > 0 && c.floor < tag {
			c.floor++
			delete(c.ahead, c.floor)
		}
		c.floor = max(c.floor, tag)
	case seen || tag <= c.floor:
		return fmt.Errorf("the broker confirmed publish %d twice", tag)
	case tag == c.floor+1:
		c.floor = tag
	default:
		if c.ahead == nil {
			c.ahead = map[uint64]struct{}{}
		}
		c.ahead[tag] = struct{}{}
	}
	for len(c.ahead) > 0 {
		if _, ok := c.ahead[c.floor+1]; !ok {
			break
		}
		c.floor++
		delete(c.ahead, c.floor)
	}
	return nil
}
