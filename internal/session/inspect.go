package session

import (
	"cmp"
	"slices"

	"github.com/settmq/settmq/internal/vhost"
)

// listing is a session as the registry lists it. It implements vhost.Client.
type listing struct{ *Session }

func (l listing) Close(reason error) { l.client.Close(reason) }

func (l listing) post(e Event) { l.client.Post(e) }

func (l listing) Recheck() { l.client.Post(EventRecheck) }

func (l listing) Name() string { return l.client.Name() }

func (l listing) ChannelCount() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.channels)
}

func (l listing) Describe() Description {
	d := l.client.Describe()
	l.mu.Lock()
	defer l.mu.Unlock()
	d.ConnectionsOpened, d.Confirmed = 1, l.retired.confirmed
	d.ChannelsOpened, d.ChannelsClosed = l.retired.count+int64(len(l.channels)), l.retired.count
	for _, ch := range l.channels {
		d.Confirmed += ch.confirms.answered()
		d.Unconfirmed += ch.confirms.unconfirmed()
		d.Consumers += len(ch.consumers)
		if ch.counts.published.Read().Published > 0 {
			d.Publishers++
		}
	}
	d.Taken = l.takenFrom
	return d
}

func (l listing) Channels() []vhost.ChannelDescription {
	l.mu.Lock()
	all := make([]vhost.ChannelDescription, 0, len(l.channels))
	for _, ch := range l.channels {
		all = append(all, vhost.ChannelDescription{
			Number: ch.number, Serial: ch.counts.serial, Prefetch: ch.prefetch, SharedPrefetch: ch.limiter.Prefetch(),
			Confirm: ch.confirms.on, Transactional: ch.tx != nil,
			Unacked: ch.unacked.len(), Unconfirmed: ch.confirms.unconfirmed(),
			TxMessages: int(ch.counts.txMessages.Load()), TxSettles: int(ch.counts.txSettles.Load()),
			Traffic: ch.counts.published.Read(), Confirmed: ch.confirms.answered(), Taken: ch.counts.taken,
			ConsumerCount: len(ch.consumers), Consumers: ch.consumerList,
		})
	}
	l.mu.Unlock()
	slices.SortFunc(all, func(a, b vhost.ChannelDescription) int { return cmp.Compare(a.Number, b.Number) })
	return all
}
