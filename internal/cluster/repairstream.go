package cluster

import (
	"errors"
	"fmt"
	"slices"

	"github.com/settmq/settmq/persistence"
)

// fetchCopies asks the other members for the values that are damaged here.
func (c *Cluster) fetchCopies() {
	for {
		select {
		case <-c.damageFound:
		case <-c.ctx.Done():
			return
		}
		for c.askAround() && sleep(c.ctx, c.timing().heartbeat()) {
		}
	}
}

// askAround reports whether there was anything to ask for.
func (c *Cluster) askAround() (asked bool) {
	var others []member
	_ = c.do(func(k *core) error { // a node that has stopped repairs nothing
		asked = len(k.wanted()) > 0
		others = slices.DeleteFunc(slices.Clone(k.roster().Members), func(m member) bool { return m.ID == k.self.ID || !k.running(m.ID) })
		return nil
	})
	for _, m := range others {
		if err := c.askForCopies(m); err != nil {
			c.complain("cannot fetch damaged values", m.Name, err)
		}
	}
	return asked
}

func (c *Cluster) askForCopies(m member) error {
	var keys []string
	err := c.do(func(k *core) error {
		keys = slices.DeleteFunc(k.wanted(), func(key string) bool { return k.repairs[key].copy != nil })
		return nil
	})
	if err != nil || len(keys) == 0 {
		return err
	}
	cn, _, err := c.dial(c.ctx, c.addressOf(m), hello{Purpose: forRepair, To: m.ID})
	if err != nil {
		return err
	}
	defer cn.release()
	for _, key := range keys {
		var v valueCopy
		if err := cn.writeJSON(frameKey, []byte(key)); err != nil {
			return err
		}
		if err := cn.readJSON(frameCopy, &v, c.timing().scale(helloTimeout)); err != nil {
			return err
		}
		if err := c.do(func(k *core) error { k.receiveCopy(m.ID, key, v); return nil }); err != nil {
			return err
		}
	}
	return nil
}

// serveCopies answers a member that has damage, until it closes the connection.
func (c *Cluster) serveCopies(cn *conn) {
	for {
		var key []byte
		if cn.readJSON(frameKey, &key, frameTimeout) != nil {
			return
		}
		v, err := c.core.state.copyOf(key)
		if err != nil {
			c.afterRead(err)
			return
		}
		if v.Unreadable {
			c.noteDamage(key)
		}
		if cn.writeJSON(frameCopy, v) != nil {
			return
		}
	}
}

// noteDamage reports false if the key has to be reported again later.
func (c *Cluster) noteDamage(key []byte) (noted bool) {
	_ = c.do(func(k *core) error { // a node that has stopped repairs nothing
		noted = k.noteDamage(key)
		return nil
	})
	return noted
}

// afterRead acts on the error of a scan, if that is damage.
func (c *Cluster) afterRead(err error) {
	if unreadable, ok := errors.AsType[unreadableError](err); ok {
		c.noteDamage(unreadable.key)
	} else if errors.Is(err, persistence.ErrDamaged) {
		c.fail(err)
	}
}

// errRepairing is what a broker's read gets in place of damage.
var errRepairing = fmt.Errorf("%w: %w", ErrDeposed, persistence.ErrRepairing)

// stumble ends the leadership before its broker learns that key cannot be read. It returns
// nil if there is no repair for it.
func (t *Leadership) stumble(s persistence.Space, key []byte) error {
	repairing := s == persistence.Replicated
	if repairing {
		_ = t.cluster.do(func(k *core) error { // a failure has ended the leadership too
			repairing = k.stumble(t.leadership, key)
			return nil
		})
	}
	if repairing {
		return errRepairing
	}
	return nil
}
