package metrics

import "github.com/settmq/settmq/internal/history"

// History writes the metrics of all histories together.
func (x *Writer) History(s history.Stats) {
	x.all([]metric{
		{"settmq_history_bytes", "What the histories of all queues take in the store.", float64(s.Bytes)},
		{"settmq_history_events_total", "Events recorded in a history.", float64(s.Events)},
		{"settmq_history_events_omitted_total", "Events left out of a history for lack of room.", float64(s.Omitted)},
		{"settmq_history_dropped_early_bytes_total", "History that a size limit or a full disk dropped before its age.", float64(s.DroppedEarly)},
	})
}

// HistorySizes writes the size of each history.
func (x *Writer) HistorySizes(all []history.Size) {
	const name = "settmq_queue_history_bytes"
	if len(all) > 0 {
		x.family(name, "What the queue's history takes in the store.")
	}
	for _, h := range all {
		x.series(name, float64(h.Bytes), "queue", h.Name, "vhost", h.VHost)
	}
}
