package management

import (
	"testing"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
)

const publishBody = `{"routing_key":"k","properties":{},"payload":"","payload_encoding":"string"}`

func TestUsers(t *testing.T) {
	e := newEnv(t)
	u := e.newUser("management monitoring")
	stored := must(e.api.GetUser(u.user))
	e.equal(stored.Tags, rabbithole.UserTags{"management", "monitoring"})

	e.status(204)(e.api.PutUser(u.user, rabbithole.UserSettings{Password: "new", Tags: stored.Tags}))
	u.expect(401, "GET", "whoami", nil)
	u.as(u.user, "new").expect(200, "GET", "whoami", nil)
	e.status(204)(e.api.PutUser(u.user, rabbithole.UserSettings{PasswordHash: stored.PasswordHash, Tags: stored.Tags}))
	u.expect(200, "GET", "whoami", nil)
	e.status(204)(e.api.PutUserWithoutPassword(u.user, rabbithole.UserSettings{Tags: stored.Tags}))
	u.as(u.user, "").expect(401, "GET", "whoami", nil)

	e.status(204)(e.api.BulkDeleteUsers([]string{u.user, "nobody"}))
	e.expect(404, "GET", "users/"+u.user, nil)
}

func TestPermissionsHoldOverBothProtocols(t *testing.T) {
	e := newEnv(t)
	e.declare("theirs", nil)
	u := e.newUser("management", "^mine", "^(mine|amq\\.topic)", "^(?!theirs|amq)")
	e.equal(must(e.api.GetPermissionsIn(e.vhost, u.user)).Configure, "^mine")
	u.declare("mine", nil)
	u.expect(200, "POST", "exchanges/{v}/amq.topic/publish", publishBody)

	u.expect(401, "PUT", "queues/{v}/other", nil)
	u.expect(401, "DELETE", "queues/{v}/theirs", nil)
	u.expect(401, "DELETE", "queues/{v}/theirs/contents", nil)
	u.expect(401, "POST", "bindings/{v}/e/amq.topic/q/mine", nil)
	for path, body := range map[string]string{
		"queues/{v}/theirs/get":            `{"count":1,"ackmode":"ack_requeue_true","encoding":"auto"}`,
		"exchanges/{v}/amq.direct/publish": publishBody,
	} {
		// RabbitMQ answers some of these refusals with 400.
		if status, answer := u.call("POST", path, body); status != 401 && (status != 400 || !external()) {
			t.Errorf("%s: got %d %s", path, status, answer)
		}
	}

	_, err := u.channel().QueueDeclare("other", true, false, false, false, nil)
	e.refused(err, 403, "configure access to queue 'other'")
	_, _, err = u.channel().Get("theirs", true)
	e.refused(err, 403, "read access to queue 'theirs'")
	e.refused(u.channel().QueueBind("mine", "", "amq.topic", false, nil), 403, "read access to exchange 'amq.topic'")
	ch := u.channel()
	closed := ch.NotifyClose(closings())
	e.equal(send(ch, "", "mine", text("")), false)
	e.closedWith(closed, 403, "write access to exchange 'amq.default'")

	_, err = e.newUser("").tryDial("")
	e.refused(err, 530, "refused for user")
}

func TestRevokedPublisherIsRefused(t *testing.T) {
	e := newEnv(t)
	u := e.newUser("", ".*", ".*", ".*")
	ch := u.channel()
	closed := ch.NotifyClose(closings())
	e.equal(send(ch, "amq.topic", "k", text("")), true)
	e.status(204)(e.api.UpdatePermissionsIn(e.vhost, u.user, rabbithole.Permissions{Read: ".*"}))
	if external() {
		// RabbitMQ's channels remember a permission for a while.
		ch = u.channel()
		closed = ch.NotifyClose(closings())
	}
	e.equal(send(ch, "amq.topic", "k", text("")), false)
	e.closedWith(closed, 403, "write access")

	e.status(204)(e.api.ClearPermissionsIn(e.vhost, u.user))
	_, err := u.tryDial("")
	e.refused(err, 530, "refused for user")
}

func TestRevokedConsumerIsClosed(t *testing.T) {
	e := settmqOnly(t)
	e.declare("q", nil)
	u := e.newUser("", ".*", ".*", ".*")
	ch := u.channel()
	closed := ch.NotifyClose(closings())
	must(ch.Consume("q", "", true, false, false, false, nil))
	e.status(204)(e.api.UpdatePermissionsIn(e.vhost, u.user, rabbithole.Permissions{Write: ".*"}))
	e.closedWith(closed, 403, "read access")
}

func TestDeletingAUserClosesItsConnections(t *testing.T) {
	e := newEnv(t)
	u := e.newUser("", ".*", ".*", ".*")
	closed := must(u.tryDial("")).NotifyClose(closings())
	e.eventually(1, func() any { return len(must(e.api.ListConnectionsOfUser(u.user))) })
	e.status(204)(e.api.DeleteUser(u.user))
	e.closedWith(closed, 320, "is deleted")
}

func TestTopicPermissions(t *testing.T) {
	e := newEnv(t)
	e.declare("q", nil)
	u := e.newUser("", ".*", ".*", ".*")
	e.status(201)(e.api.UpdateTopicPermissionsIn(e.vhost, u.user, rabbithole.TopicPermissions{Exchange: "amq.topic", Write: `^{username}\.`, Read: "^news"}))
	e.equal(must(e.api.GetTopicPermissionsIn(e.vhost, u.user))[0].Read, "^news")

	ch := u.channel()
	closed := ch.NotifyClose(closings())
	e.ok(ch.QueueBind("q", "news.#", "amq.topic", false, nil))
	e.equal(send(ch, "amq.topic", u.user+".x", text("")), true)
	e.equal(send(ch, "amq.direct", "anything", text("")), true)
	e.equal(send(ch, "amq.topic", "other.x", text("")), false)
	e.closedWith(closed, 403, "access to topic 'other.x'")
	e.refused(u.channel().QueueBind("q", "#", "amq.topic", false, nil), 403, "access to topic '#'")

	e.status(204)(e.api.DeleteTopicPermissionsIn(e.vhost, u.user, "amq.topic"))
	e.equal(send(u.channel(), "amq.topic", "other.x", text("")), true)
}

func TestVHostLife(t *testing.T) {
	e := newEnv(t)
	e.status(204)(e.api.PutVhost(e.vhost, rabbithole.VhostSettings{Description: "d", Tags: []string{"a", "b"}, DefaultQueueType: "quorum"}))
	v := must(e.api.GetVhost(e.vhost))
	e.equal([]any{v.Description, v.Tags, v.DefaultQueueType}, []any{"d", rabbithole.VhostTags{"a", "b"}, "quorum"})

	u := e.newUser("management", ".*", ".*", ".*")
	c := must(u.tryDial(""))
	closed, ch := c.NotifyClose(closings()), must(c.Channel())
	for range 2 {
		must(ch.QueueDeclare("durable", true, false, false, false, nil))
		must(ch.QueueDeclare("exclusive", true, false, true, false, nil))
	}
	e.equal(must(e.api.GetQueue(e.vhost, "durable")).Type, "quorum")
	e.sameJSON(e.expect(200, "GET", "queues/{v}/exclusive?columns=type", nil), `{"type":"classic"}`)
	e.equal(len(must(u.api.ListVhosts())), 1)

	e.status(204)(e.api.EnableVhostDeletionProtection(e.vhost))
	e.status(412)(e.api.DeleteVhost(e.vhost))
	e.status(204)(e.api.DisableVhostDeletionProtection(e.vhost))
	e.status(204)(e.api.DeleteVhost(e.vhost))
	e.closedWith(closed, 320, "")

	e.status(201)(e.api.PutVhost(e.vhost, rabbithole.VhostSettings{}))
	e.equal(len(must(e.api.ListQueuesIn(e.vhost)))+len(must(e.api.ListPermissionsOf(u.user))), 0)
}

func TestVHostLimits(t *testing.T) {
	e := newEnv(t)
	limits := rabbithole.VhostLimitsValues{"max-queues": 1, "max-connections": 1}
	e.status(204)(e.api.PutVhostLimits(e.vhost, limits))
	e.equal(must(e.api.GetVhostLimits(e.vhost))[0].Value, limits)

	ch := e.channel()
	e.eventually(1, func() any { return len(must(e.api.ListVhostConnections(e.vhost))) })
	_, err := e.tryDial("")
	e.refused(err, 530, "refused for user")
	for range 2 {
		must(ch.QueueDeclare("first", true, false, false, false, nil))
	}
	_, err = ch.QueueDeclare("second", true, false, false, false, nil)
	e.refused(err, 406, "queue limit in vhost")

	e.status(204)(e.api.DeleteVhostLimits(e.vhost, rabbithole.VhostLimits{"max-queues", "max-connections"}))
	must(e.channel().QueueDeclare("second", true, false, false, false, nil))
}

func TestUserConnectionLimit(t *testing.T) {
	e := newEnv(t)
	u := e.newUser("", ".*", ".*", ".*")
	e.status(204)(e.api.PutUserLimits(u.user, rabbithole.UserLimitsValues{"max-connections": 1}))
	e.equal(must(e.api.GetUserLimits(u.user))[0].Value, rabbithole.UserLimitsValues{"max-connections": 1})
	first := must(u.tryDial(""))
	e.eventually(1, func() any { return len(must(e.api.ListConnectionsOfUser(u.user))) })
	_, err := u.tryDial("")
	e.refused(err, 530, "refused for user")
	e.ok(first.Close())
	e.eventually(nil, func() any {
		_, err := u.tryDial("")
		return err
	})
}

func TestUserChannelLimit(t *testing.T) {
	e := newEnv(t)
	u := e.newUser("", ".*", ".*", ".*")
	e.status(204)(e.api.PutUserLimits(u.user, rabbithole.UserLimitsValues{"max-channels": 2}))
	u.channel()
	u.channel()
	// The typed client can fail on what RabbitMQ lists for a channel that has just opened.
	e.eventually(2, func() any { return len(decode[[]object](e.expect(200, "GET", "vhosts/{v}/channels", nil))) })
	_, err := must(u.tryDial("")).Channel()
	e.refused(err, 530, "maximum allowed user limit of (2)")
}
