package session

import "github.com/settmq/settmq/internal/history"

// HistoryStats returns the counts of all histories together.
func (a *Admin) HistoryStats() history.Stats { return a.registry.Env.History.Stats() }

// HistorySizes returns the size of each history, by vhost and queue.
func (a *Admin) HistorySizes() []history.Size { return a.registry.Env.History.Sizes() }

// HistoryBytes returns the size of a queue's history, if it keeps one.
func (a *Admin) HistoryBytes(vhost, queue string) (bytes int64, kept bool) {
	recorder := a.registry.Env.History.Recorder(vhost, queue)
	if recorder == nil {
		return 0, false
	}
	return recorder.Bytes(), true
}
