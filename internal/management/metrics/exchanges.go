package metrics

import (
	"iter"

	"github.com/settmq/settmq/internal/session"
)

// ofExchanges has a row for each exchange that read gives one.
func ofExchanges[T any](labels []string, read func(session.Exchange) (T, bool)) family[T] {
	return family[T]{labels: labels, rows: func(s *Scrape) iter.Seq2[labelValues, *T] {
		return func(yield func(labelValues, *T) bool) {
			for _, v := range s.VHosts {
				for _, x := range v.Exchanges() {
					if row, found := read(x); found && !yield(labelValues{v.Name, x.Name, x.Type}, &row) {
						return
					}
				}
			}
		}
	}}
}

var exchangeLabels = []string{"vhost", "exchange"}

func trafficOf(x session.Exchange) (session.Traffic, bool) {
	t := x.Traffic()
	return t, t.Published > 0
}

func holdOf(x session.Exchange) (session.Hold, bool) {
	stats, holds := x.Held()
	return session.Hold{HoldStats: stats}, holds
}

func holdColumns() (all []column[session.Hold]) {
	for _, m := range holdMetrics {
		all = append(all, column[session.Hold]{m.name, m.help, func(h *session.Hold) float64 {
			if (h.Half && !m.half) || (!h.Half && !m.delayed) {
				return absent
			}
			return m.value(h)
		}})
	}
	return append(all, column[session.Hold]{"settmq_exchange_messages_decided_total", "Waiting messages that a decision has acted on.", func(h *session.Hold) (sum float64) {
		for _, n := range h.Decided {
			sum += float64(n)
		}
		return sum
	}})
}

var exchangeFamilies = []anyFamily{
	ofExchanges(exchangeLabels, trafficOf).totalled(func(s *Scrape) *session.Traffic { return &s.totals.Traffic }).
		with("exchange_metrics", publishedBy("exchange", func(t *session.Traffic) *session.Traffic { return t })...),
	ofExchanges(exchangeLabels, holdOf).with("settmq_exchange_metrics", holdColumns()...),
}

var ofOpenExchanges = ofExchanges([]string{"vhost", "exchange", "type"}, func(x session.Exchange) (session.Exchange, bool) { return x, x.Name != "" && !x.Internal })

// clusterFamilies are only in a Detailed scrape.
var clusterFamilies = []anyFamily{
	family[session.VHost]{labels: []string{"vhost"}, rows: func(s *Scrape) iter.Seq2[labelValues, *session.VHost] {
		return func(yield func(labelValues, *session.VHost) bool) {
			for _, v := range s.VHosts {
				if !yield(labelValues{v.Name}, v) {
					return
				}
			}
		}
	}}.with("vhost_status", column[session.VHost]{"rabbitmq_vhost_status", "1 for a vhost that is running.", one[session.VHost]}),
	ofOpenExchanges.with("exchange_names", column[session.Exchange]{"rabbitmq_exchange_name", "The type of the exchange.", one[session.Exchange]}),
	ofOpenExchanges.with("exchange_bindings", column[session.Exchange]{"rabbitmq_exchange_bindings", "Bindings whose source is the exchange.",
		func(x *session.Exchange) float64 { return float64(len(x.VHost.BindingsFrom(x.Name))) }}),
}
