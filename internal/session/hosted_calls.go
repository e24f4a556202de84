package session

import (
	"cmp"
	"slices"

	"github.com/settmq/settmq/internal/carry"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/vhost"
)

// do makes a call, and fills in its reply, which is nil if it gets none.
func (h *hosted) do(call *carry.Call, n *carry.Notice) error {
	s, ask := h.session, askOf(call)
	switch op := call.Op; {
	case op == carry.Open:
		return h.open(call, n)
	case op == carry.AwaitCommit:
		return s.AwaitCommit()
	case op == carry.LeaveMQTT && h.closed && h.mqtt.Attached() && ask.MQTT != nil:
		h.mqtt.Leave(ask.MQTT.Leave)
		h.mqtt = MQTT{}
		return nil
	case !s.IsOpen() || h.closed:
		return errMalformed
	case op >= carry.AttachMQTT:
		return h.doOfMQTT(call, n)
	case op >= carry.DeclareExchange:
		return h.doOfTopology(call.Op, ask, n)
	}

	var err error
	switch call.Op {
	case carry.Publish, carry.Republish:
		err = h.publish(call, n)
	case carry.Settle, carry.SettleAndAnswer:
		err = h.settle(call.Settlements)
	case carry.Target:
		answerIn(n).Target, err = h.core.Target(ask.Name)
	case carry.Stop, carry.Cancel, carry.Grant:
		h.changeConsumers(call.Op, ask.Consumers)
	case carry.Subscribe:
		err = h.subscribe(ask, n)
	case carry.OpenChannel:
		_, err = h.openChannel(call.Channel)
	case carry.Recheck:
		answerIn(n).Failures = failuresOf(s.Recheck())
	case carry.Overdue:
		answerIn(n).Failures = failuresOf(s.Overdue())
	case carry.Renew:
		err = s.Renew(ask.Text)
	case carry.RemoveLink:
		h.core.RemoveLink()
	case carry.Tidy:
		h.tidy()
	case carry.Close:
		h.signal(&carry.Call{Op: carry.Report, Ask: ask})
		h.closed = true
		s.Close(Closed, false)
	default:
		err = h.doOfChannel(call, n)
	}
	return err
}

func failuresOf(failures []Failure) (all []carry.Failure) {
	for _, f := range failures {
		all = append(all, carry.Failure{Channel: f.Channel, Fault: *faultOf(f.Err)})
	}
	return all
}

func (h *hosted) doOfChannel(call *carry.Call, n *carry.Notice) error {
	ch := h.session.channels[call.Channel]
	if ch == nil {
		return errMalformed
	}
	switch call.Op {
	case carry.Commit:
		return h.commit(ch, call, n)
	case carry.Get:
		return h.get(ch, call, n)
	case carry.SharePrefetch:
		ch.SetSharedPrefetch(int(call.Number))
	case carry.Resume:
		ch.Resume()
	case carry.ReleaseChannel:
		h.release(ch)
	default:
		return errMalformed
	}
	return nil
}

// awaitGathering comes before whatever could take the place of a session that is on its way here.
func (h *hosted) awaitGathering() error {
	select {
	case <-h.peer.host.gathering.open:
		return nil
	case <-h.ending:
		return errEnding
	}
}

// durably makes a change that the next leader has to have, whether or not it is durable.
func (h *hosted) durably(change func() error) error {
	if err := h.awaitGathering(); err != nil {
		return err
	}
	if err := change(); err != nil {
		return err
	}
	return h.session.AwaitCommit()
}

func (h *hosted) doOfTopology(op carry.Op, ask *carry.Ask, n *carry.Notice) (err error) {
	access, a := h.core.Access, answerIn(n)
	switch op {
	case carry.CheckExchange:
		return access.CheckExchange(ask.Name)
	case carry.HasQueue:
		n.Flag = access.HasQueue(ask.Name)
	case carry.DescribeQueue:
		a.Queue, err = access.DescribeQueue(ask.Name)
	case carry.BindingsLike:
		a.Bindings = access.BindingsLike(ask.Binding)
	case carry.AddLink:
		return access.AddLink()
	case carry.CheckQueue:
		if err = h.awaitGathering(); err == nil {
			a.Status, err = access.CheckQueue(ask.Name)
		}
	default:
		return h.durably(func() error { return h.changeTopology(op, ask, n) })
	}
	return err
}

func (h *hosted) changeTopology(op carry.Op, ask *carry.Ask, n *carry.Notice) (err error) {
	access, a := h.core.Access, n.Answer
	switch op {
	case carry.DeclareExchange:
		n.Flag, err = access.DeclareExchange(ask.Exchange)
	case carry.DeleteExchange:
		err = access.DeleteExchange(ask.Name, ask.Condition.IfUnused)
	case carry.DeclareQueue:
		a.Status, err = access.DeclareQueue(ask.Queue)
	case carry.Purge:
		a.Status.Messages, err = access.Purge(ask.Name)
	case carry.DeleteQueue:
		a.Status.Messages, err = access.DeleteQueue(ask.Name, ask.Condition)
	case carry.DropQueue:
		access.DropQueue(ask.Name)
	case carry.Bind:
		err = access.Bind(ask.Binding)
	case carry.Unbind:
		err = access.Unbind(ask.Binding)
	}
	return err
}

// pay charges the messages that another node has sent, and returns how much. That node has
// let them in against its own memory, which is what bounds them.
func (h *hosted) pay(run []Publication) (bytes int64) {
	for i := 0; h.peer.remote && i < len(run); i++ {
		bytes += int64(run[i].Message.Size())
	}
	bytes = max(bytes-freeBytes, 0)
	h.session.memory.account.Force(bytes)
	return bytes
}

// publish answers with how many it has published. If that is not all, the error is about the
// next, and the flag says that it should not have been accepted.
func (h *hosted) publish(call *carry.Call, n *carry.Notice) error {
	access, run := h.core.Access, call.Publications
	if call.Number > maxRun || (h.mqtt.Attached() && len(call.Extras) != len(run)) {
		return errMalformed
	}
	defer h.session.memory.account.Refund(h.pay(run))
	h.tellChanges(n)
	var denial error
	for i := 0; h.suspect && i < len(run); i++ {
		if denial = access.Intake().Readmit(&run[i]); denial != nil {
			run = run[:i]
		}
	}
	h.suspect = denial != nil

	access.Track(call.Serial, int(call.Number), call.FirstTo)
	done, stored, err := h.publishRun(run, call.Extras)
	epoch := access.Tracked()
	n.Number, n.Stored, n.Outcomes, n.Flag = uint64(done), stored, vhost.OutcomesOf(run[:done]), err == nil && denial != nil
	if stored && call.Flag {
		epoch = h.core.askForCommit()
	}
	if stored && call.Op == carry.Publish {
		h.tellCommitted(epoch, call.Serial)
	}
	return cmp.Or(err, denial)
}

// maxRun is more messages than any run has.
const maxRun = 1 << 24

func (h *hosted) publishRun(run []Publication, extras []MQTTExtra) (done int, stored bool, err error) {
	if len(run) == 0 {
		return 0, false, nil
	}
	if h.mqtt.Attached() {
		return h.mqtt.PublishRun(run, extras[:len(run)])
	}
	stored = h.core.Publish(run)
	done = slices.IndexFunc(run, func(p Publication) bool { return p.Blocked })
	if done < 0 {
		done = len(run)
	} else {
		err = ErrNoRoom
	}
	for from, to := 0, 0; from < done; from = to {
		for to < done && run[to].Channel == run[from].Channel {
			to++
		}
		if ch := h.session.channels[run[from].Channel]; ch != nil {
			ch.counts.published.Add(vhost.TrafficOfRun(run[from:to]))
		}
	}
	return done, stored, err
}

func (h *hosted) tellCommitted(epoch Epoch, serial uint64) {
	h.core.env.Committer.Notify(epoch, func() { h.notify(&carry.Notice{Kind: carry.Committed, Serial: serial}) })
}

// commit answers once the transaction is synced.
func (h *hosted) commit(ch *Channel, call *carry.Call, n *carry.Notice) (err error) {
	defer h.session.memory.account.Refund(h.pay(call.Publications))
	var tx transaction
	for i := 0; i < len(call.Settlements) && err == nil; i++ {
		var s queue.Settlement
		before := len(tx.settled)
		if call.Settlements[i].Channel != ch.number {
			err = errMalformed
		} else if tx.settled, s, err = h.take(tx.settled, &call.Settlements[i]); err == nil {
			s.Receipts = appendReceipts(nil, tx.settled[before:])
			tx.settlements = append(tx.settlements, s)
		}
	}
	if err == nil {
		h.core.Track(call.Serial, 0, 0)
		err = h.core.Commit(call.Publications, tx.settlements)
	}
	if err != nil {
		ch.undo(&tx)
		return err
	}
	ch.counts.published.Add(vhost.TrafficOfRun(call.Publications))
	n.Outcomes = vhost.OutcomesOf(call.Publications)
	return h.core.Sync()
}

// take appends the deliveries that a settlement names, and returns it without its receipts.
func (h *hosted) take(taken []delivered, named *carry.Settlement) (_ []delivered, s queue.Settlement, err error) {
	ch := h.session.channels[named.Channel]
	if ch == nil || !named.Outcome.Known() {
		return taken, s, errMalformed
	}
	s.Outcome = named.Outcome
	if named.Amendment != nil {
		if s.Amendment, err = h.peer.host.config.Amendment(named.Amendment); err != nil {
			return taken, s, reply.InternalError.Errorf("%v", err)
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return ch.takeTags(taken, named.Tags, s.Outcome), s, nil
}

func (h *hosted) settle(settlements []carry.Settlement) error {
	s := h.session
	for i := range settlements {
		taken, settlement, err := h.take(s.taken[:0], &settlements[i])
		if err != nil {
			return err
		}
		s.settle(taken, Verdict{settlement.Outcome, settlement.Amendment})
	}
	return nil
}

func (h *hosted) tidy() {
	h.session.Tidy()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.batch = nil
}
