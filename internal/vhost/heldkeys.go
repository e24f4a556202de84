package vhost

import "github.com/settmq/settmq/internal/queue"

// HeldKeys lists the keys that a queue holds for their dead letters. They come from its
// messages, so that takes the right to read those.
func (a *Access) HeldKeys(name string) ([]queue.HeldKey, error) {
	q, err := a.readableQueue(name)
	if err != nil {
		return nil, err
	}
	return q.HeldKeys(), nil
}

// LetGo has held keys go on without their dead letters. Sync comes before the answer.
func (a *Access) LetGo(name string, choice queue.HoldChoice) (keys int, err error) {
	q, err := a.readableQueue(name)
	if err != nil {
		return 0, err
	}
	a.needsSync = true
	return q.LetGo(&a.op, choice)
}
