package management

import "testing"

func TestDelayedMessagesAndGroupsNeedRightsOnTheirResource(t *testing.T) {
	f := newFixture(t, Config{})
	f.expect(204, "guest", "POST /api/definitions", `{
		"users": [{"name":"none","password":"none","tags":"management"}, {"name":"reader","password":"reader","tags":"management"},
			{"name":"eu","password":"eu","tags":"management"}],
		"permissions": [{"user":"none","vhost":"/","configure":"","write":"","read":""},
			{"user":"reader","vhost":"/","configure":"","write":"","read":".*"}, {"user":"eu","vhost":"/","configure":"","write":".*","read":".*"}],
		"topic_permissions": [{"user":"eu","vhost":"/","exchange":"x","write":"^eu","read":"^eu"}],
		"exchanges": [{"vhost":"/","name":"x","type":"x-delayed-message","durable":true,"arguments":{"x-delayed-type":"topic"}}],
		"queues": [{"vhost":"/","name":"s","durable":true,"arguments":{"x-queue-type":"stream"}}]}`)
	for line, statuses := range map[string][4]int{
		"GET /api/exchanges/%2F/x/delayed":          {401, 200, 401, 200},
		"POST /api/exchanges/%2F/x/delayed/cancel":  {401, 401, 401, 200},
		"POST /api/exchanges/%2F/x/delayed/release": {401, 401, 401, 200},
		"GET /api/queues/%2F/s/groups":              {200, 200, 200, 200},
		"POST /api/queues/%2F/s/groups/g/rewind":    {401, 404, 404, 404},
		"DELETE /api/queues/%2F/s/groups/g":         {401, 404, 404, 404},
	} {
		for i, user := range []string{"none", "reader", "eu", "guest"} {
			f.expect(statuses[i], user, line, `{"message_id":"m","offset":0}`)
		}
	}
}
