package management

import "testing"

func TestDelayedMessagesAndGroupsNeedRightsOnTheirResource(t *testing.T) {
	f := newFixture(t, Config{})
	f.expect(204, "guest", "POST /api/definitions", `{
		"users": [{"name":"none","password":"none","tags":"management"}, {"name":"reader","password":"reader","tags":"management"},
			{"name":"eu","password":"eu","tags":"management"}],
		"permissions": [{"user":"none","vhost":"/","configure":"","write":"","read":""},
			{"user":"reader","vhost":"/","configure":"","write":"","read":".*"}, {"user":"eu","vhost":"/","configure":"","write":".*","read":".*"}],
		"topic_permissions": [{"user":"eu","vhost":"/","exchange":"x","write":"^eu","read":"^eu"},
			{"user":"eu","vhost":"/","exchange":"h","write":"^eu","read":"^eu"}],
		"exchanges": [{"vhost":"/","name":"x","type":"x-delayed-message","durable":true,"arguments":{"x-delayed-type":"topic"}},
			{"vhost":"/","name":"h","type":"x-half-message","durable":true,"arguments":{"x-half-type":"topic"}}],
		"queues": [{"vhost":"/","name":"s","durable":true,"arguments":{"x-queue-type":"stream"}}]}`)
	for line, statuses := range map[string][4]int{
		"GET /api/exchanges/%2F/x/delayed":          {401, 200, 401, 200},
		"POST /api/exchanges/%2F/x/delayed/cancel":  {401, 401, 401, 200},
		"POST /api/exchanges/%2F/x/delayed/release": {401, 401, 401, 200},
		"GET /api/exchanges/%2F/h/half":             {401, 200, 401, 200},
		"POST /api/exchanges/%2F/h/half/commit":     {401, 401, 401, 200},
		"POST /api/exchanges/%2F/h/half/rollback":   {401, 401, 401, 200},
		"GET /api/queues/%2F/s/groups":              {200, 200, 200, 200},
		"POST /api/queues/%2F/s/groups/g/rewind":    {401, 404, 404, 404},
		"DELETE /api/queues/%2F/s/groups/g":         {401, 404, 404, 404},
	} {
		for i, user := range []string{"none", "reader", "eu", "guest"} {
			f.expect(statuses[i], user, line, `{"message_id":"m","offset":0}`)
		}
	}
}

func TestNamingACheckQueueAndPublishingADecisionNeedRights(t *testing.T) {
	f := newFixture(t, Config{})
	f.expect(204, "guest", "POST /api/definitions", `{
		"users": [{"name":"own","password":"own","tags":"management"}, {"name":"eu","password":"eu","tags":"management"}],
		"permissions": [{"user":"own","vhost":"/","configure":"^own","write":"^own","read":"^own"},
			{"user":"eu","vhost":"/","configure":"","write":".*","read":".*"}],
		"topic_permissions": [{"user":"eu","vhost":"/","exchange":"own","write":"^eu","read":"^eu"}]}`)
	f.expect(401, "own", "PUT /api/exchanges/%2F/own", `{"type":"x-half-message","arguments":{"x-half-type":"topic","x-check-queue":"another's"}}`)
	f.expect(201, "own", "PUT /api/exchanges/%2F/own", `{"type":"x-half-message","arguments":{"x-half-type":"topic"}}`)

	const publish, rest = "POST /api/exchanges/%2F/own/publish", `},"routing_key":"eu","payload":"","payload_encoding":"string"}`
	f.expect(200, "eu", publish, `{"properties":{"message_id":"m"`+rest)
	f.expect(401, "eu", publish, `{"properties":{"message_id":"m","headers":{"x-decision":"commit"}`+rest)
	f.expect(200, "own", publish, `{"properties":{"message_id":"m","headers":{"x-decision":"commit"}`+rest)
}
