package management

import (
	"maps"
	"slices"
	"strings"

	"github.com/settmq/settmq/internal/message"
)

// allRoutes is the whole API. A path with no leading slash is under /api/. The
// first match wins, so a literal path comes before a pattern that fits it too.
//
// A vhost is {vhost} if it must exist, which the router checks. It is {name} or
// {in} where the handler creates it, or has its own answer for a missing one.
func (s *Server) allRoutes() (routes []route) {
	add := func(pattern string, a access, handle func(*request) error) {
		method, path, _ := strings.Cut(pattern, " ")
		if !strings.HasPrefix(path, "/") {
			path = "/api/" + path
		}
		routes = append(routes, route{method, strings.Split(strings.TrimSuffix(path[1:], "/"), "/"), a, handle})
	}
	for _, pattern := range slices.Sorted(maps.Keys(s.config.AdminRoutes)) {
		add(pattern, administrator, mounted(s.config.AdminRoutes[pattern]))
	}

	add("POST login", anybody, s.login)
	add("POST login/begin", anybody, s.beginSignIn)
	add("POST login/finish", anybody, s.finishSignIn)
	add("POST logout", anybody, s.logout)
	add("GET whoami", manager, s.whoami)
	add("GET overview", manager, s.overview)
	add("GET status", manager, s.status)
	add("GET cluster-name", manager, s.getClusterName)
	add("PUT cluster-name", administrator, s.putClusterName)
	add("GET nodes", monitor, s.listNodes)
	add("GET nodes/{node}", monitor, s.getNode)
	add("GET nodes/{node}/memory", monitor, s.getMemory(false))
	add("GET nodes/{node}/memory/relative", monitor, s.getMemory(true))
	for _, path := range []string{"ets", "ets/{filter}", "ets/{filter}/relative"} {
		add("GET nodes/{node}/memory/"+path, monitor, s.onNode(getTableMemory))
	}
	add("GET version", anybody, getVersion)
	add("GET auth", anybody, s.getLoginMethods)
	add("GET auth/attempts/{node}", monitor, s.onNode(s.listLoginAttempts))
	add("DELETE auth/attempts/{node}", monitor, s.onNode(s.resetLoginAttempts))
	add("GET auth/attempts/{node}/source", monitor, s.onNode(listNothing)) // RabbitMQ too keeps none unless it is told to
	add("DELETE auth/attempts/{node}/source", monitor, s.onNode(metAlready))
	add("GET auth/hash_password/{password}", administrator, hashPassword)
	add("GET config/effective", administrator, getErlangEnvironment)
	add("DELETE reset", administrator, s.resetStatistics)
	add("DELETE reset/{node}", administrator, s.onNode(s.resetStatistics))
	add("GET feature-flags", manager, listFeatureFlags)
	add("PUT feature-flags/{name}/enable", administrator, enableFeatureFlag)
	add("GET deprecated-features", manager, listNothing)
	add("GET deprecated-features/used", manager, listNothing)
	add("GET extensions", manager, listNothing)

	add("GET health/checks/live", anybody, s.checkStorage) // for probes that have no login
	add("GET health/checks/alarms", manager, s.checkAlarms)
	add("GET health/checks/local-alarms", manager, s.checkAlarms)
	add("GET health/checks/virtual-hosts", manager, s.checkStorage)
	add("GET health/checks/is-in-service", manager, s.checkStorage)
	add("GET health/checks/ready-to-serve-clients", manager, s.checkStorage)
	add("GET health/checks/metadata-store/initialized", manager, s.checkStorage)
	add("GET health/checks/metadata-store/initialized/with-data", manager, s.checkStorage)
	for _, scope := range []string{"all-vhosts", "vhost/{vhost}"} { // every queue has a leader while the broker can commit
		add("GET health/checks/quorum-queues-without-elected-leaders/"+scope, observer, s.checkStorage)
		add("GET health/checks/quorum-queues-without-elected-leaders/"+scope+"/pattern/{pattern}", observer, s.checkStorage)
	}
	add("GET health/checks/below-node-connection-limit", manager, s.checkConnectionLimit)
	add("GET health/checks/reached-target-cluster-size", manager, s.checkClusterSize)
	add("GET health/checks/node-is-quorum-critical", manager, s.checkQuorum)
	add("GET health/checks/port-listener/{port}", manager, s.checkPort)
	add("GET health/checks/protocol-listener/{protocols}", manager, s.checkProtocols)
	add("GET health/checks/certificate-expiration/{within}/{unit}", manager, s.checkCertificate)
	add("GET healthchecks/node", manager, s.checkMember)
	add("GET healthchecks/node/{node}", manager, s.checkMember)
	add("GET aliveness-test/{vhost}", manager, s.checkStorage)

	add("GET vhosts", manager, s.listVHosts)
	add("GET vhosts/{vhost}", administrator, s.getVHost)
	add("PUT vhosts/{name}", administrator, s.putVHost)
	add("DELETE vhosts/{vhost}", administrator, s.deleteVHost)
	add("POST vhosts/{vhost}/deletion/protection", administrator, protectVHost)
	add("DELETE vhosts/{vhost}/deletion/protection", administrator, protectVHost)
	add("POST vhosts/{vhost}/start/{node}", administrator, s.onNode(metAlready))
	add("GET vhosts/{vhost}/permissions", administrator, s.listPermissions)
	add("GET vhosts/{vhost}/topic-permissions", administrator, s.listTopicPermissions)
	add("GET vhosts/{vhost}/connections", observer, s.listConnections)
	add("GET vhosts/{vhost}/channels", observer, s.listChannels)
	add("GET vhost-limits", observer, listVHostLimits)
	add("GET vhost-limits/{vhost}", observer, listVHostLimits)
	add("PUT vhost-limits/{vhost}/{name}", administrator, putVHostLimit)
	add("DELETE vhost-limits/{vhost}/{name}", administrator, deleteVHostLimit)

	add("GET users", administrator, s.listUsers)
	add("GET users/without-permissions", administrator, s.listUsersWithoutPermissions)
	add("POST users/bulk-delete", administrator, s.deleteUsers)
	add("GET users/{user}", administrator, s.getUser)
	add("PUT users/{user}", administrator, s.putUser)
	add("DELETE users/{user}", administrator, s.deleteUser)
	add("GET users/{user}/permissions", administrator, s.listPermissions)
	add("GET users/{user}/topic-permissions", administrator, s.listTopicPermissions)
	add("GET user-limits", manager, s.listUserLimits)
	add("GET user-limits/{user}", manager, s.listUserLimits)
	add("PUT user-limits/{user}/{name}", administrator, s.putUserLimit)
	add("DELETE user-limits/{user}/{name}", administrator, s.deleteUserLimit)
	add("GET permissions", administrator, s.listPermissions)
	add("GET permissions/{vhost}/{user}", administrator, s.getPermission)
	add("PUT permissions/{in}/{user}", administrator, s.putPermission)
	add("DELETE permissions/{vhost}/{user}", administrator, s.deletePermission)
	add("GET topic-permissions", administrator, s.listTopicPermissions)
	add("GET topic-permissions/{vhost}/{user}", administrator, s.getTopicPermissions)
	add("PUT topic-permissions/{in}/{user}", administrator, s.putTopicPermission)
	add("DELETE topic-permissions/{vhost}/{user}", administrator, s.deleteTopicPermissions)
	add("GET topic-permissions/{vhost}/{user}/{exchange}", administrator, s.getTopicPermissions)
	add("PUT topic-permissions/{in}/{user}/{exchange}", administrator, s.putTopicPermission)
	add("DELETE topic-permissions/{vhost}/{user}/{exchange}", administrator, s.deleteTopicPermissions)

	add("GET connections", manager, s.listConnections)
	add("GET connections/username/{user}", manager, s.listConnections)
	add("DELETE connections/username/{user}", manager, s.closeConnections)
	add("GET connections/{connection}", manager, s.getConnection)
	add("DELETE connections/{connection}", manager, s.closeConnections)
	add("GET connections/{connection}/channels", manager, s.listChannels)
	add("GET connections/{connection}/sessions", manager, listSessions)
	add("GET channels", manager, s.listChannels)
	add("GET channels/{name}", manager, s.getChannel)
	add("GET consumers", observer, s.listConsumers)
	add("GET consumers/{vhost}", observer, s.listConsumers)

	add("GET exchanges", observer, s.listExchanges)
	add("GET exchanges/{vhost}", observer, s.listExchanges)
	add("GET exchanges/{vhost}/{exchange}", observer, s.getExchange)
	add("PUT exchanges/{vhost}/{exchange}", manager, putExchange)
	add("DELETE exchanges/{vhost}/{exchange}", manager, deleteExchange)
	add("GET exchanges/{vhost}/{exchange}/bindings/source", observer, listBindingsFrom)
	add("GET exchanges/{vhost}/{exchange}/bindings/destination", observer, listBindingsTo)
	add("POST exchanges/{vhost}/{exchange}/publish", manager, s.publish)
	add("POST exchanges/{vhost}/{exchange}/explain", observer, explain)
	add("GET exchanges/{vhost}/{exchange}/delayed", manager, listDelayed)
	add("POST exchanges/{vhost}/{exchange}/delayed/cancel", manager, s.decide(message.Cancel))
	add("POST exchanges/{vhost}/{exchange}/delayed/release", manager, s.decide(message.Release))
	add("GET exchanges/{vhost}/{exchange}/half", manager, listHalf)
	add("POST exchanges/{vhost}/{exchange}/half/commit", manager, s.decide(message.Commit))
	add("POST exchanges/{vhost}/{exchange}/half/rollback", manager, s.decide(message.Rollback))
	add("GET unroutable", manager, listUnroutable)
	add("GET unroutable/{vhost}", manager, listUnroutable)

	add("GET history/{vhost}", manager, findHistory)
	add("POST history/{vhost}/resend", manager, s.resend)

	add("GET mqtt/sessions", observer, listMQTTSessions)
	add("GET mqtt/sessions/{vhost}", observer, listMQTTSessions)
	add("GET mqtt/retained/{vhost}", manager, listRetained)
	add("DELETE mqtt/retained/{vhost}", manager, s.deleteRetained)

	add("GET queues", observer, s.listQueues(false))
	add("GET queues/detailed", observer, s.listQueues(true))
	add("GET queues/{vhost}", observer, s.listQueues(false))
	add("GET queues/{vhost}/{queue}", observer, s.getQueue)
	add("PUT queues/{vhost}/{queue}", manager, putQueue)
	add("DELETE queues/{vhost}/{queue}", manager, deleteQueue)
	add("DELETE queues/{vhost}/{queue}/contents", manager, purgeQueue)
	add("GET queues/{vhost}/{queue}/bindings", observer, listQueueBindings)
	add("POST queues/{vhost}/{queue}/get", manager, get)
	add("GET queues/{vhost}/{queue}/messages", manager, peek)
	add("POST queues/{vhost}/{queue}/replay", manager, s.replay)
	add("GET queues/{vhost}/{queue}/held-keys", manager, listHeldKeys)
	add("POST queues/{vhost}/{queue}/held-keys/release", manager, s.releaseHeldKeys)
	add("GET queues/{vhost}/{queue}/groups", observer, listGroups)
	add("POST queues/{vhost}/{queue}/groups/{group}/rewind", manager, rewindGroup)
	add("DELETE queues/{vhost}/{queue}/groups/{group}", manager, deleteGroup)
	add("POST queues/{vhost}/{queue}/actions", administrator, actOnQueue)
	add("GET queues/quorum/{vhost}/{queue}/status", observer, s.getQuorumStatus)
	add("POST queues/quorum/{vhost}/{queue}/replicas/add", administrator, s.addReplica)
	add("DELETE queues/quorum/{vhost}/{queue}/replicas/delete", administrator, s.deleteReplica)
	add("POST queues/quorum/replicas/on/{node}/grow", administrator, s.onNode(metAlready))
	add("DELETE queues/quorum/replicas/on/{node}/shrink", administrator, s.onNode(s.shrinkReplicas))
	add("POST rebalance/queues", administrator, metAlready)

	add("GET bindings", observer, listBindings)
	add("GET bindings/{vhost}", observer, listBindings)
	for _, ends := range []string{"bindings/{vhost}/e/{source}/q/{queue}", "bindings/{vhost}/e/{source}/e/{exchange}"} {
		add("GET "+ends, observer, listBindingsBetween)
		add("POST "+ends, manager, postBinding)
		add("GET "+ends+"/{key}", observer, getBinding)
		add("DELETE "+ends+"/{key}", manager, deleteBinding)
	}

	for _, kind := range []struct {
		path   string
		access access
		policies
	}{{"policies", policymaker, policies{}}, {"operator-policies", administrator, policies{operator: true}}} {
		add("GET "+kind.path, observer, kind.list)
		add("GET "+kind.path+"/{vhost}", observer, kind.list)
		add("GET "+kind.path+"/{vhost}/{name}", kind.access, kind.get)
		add("PUT "+kind.path+"/{vhost}/{name}", kind.access, kind.put)
		add("DELETE "+kind.path+"/{vhost}/{name}", kind.access, kind.delete)
		add("POST "+kind.path+"/{vhost}/{name}/preview", kind.access, kind.preview)
	}
	s.addLinkRoutes(add)
	add("GET parameters", policymaker, listParameters)
	add("GET parameters/{component}", policymaker, listParameters)
	add("GET parameters/{component}/{vhost}", policymaker, listParameters)
	add("GET parameters/{component}/{vhost}/{name}", policymaker, getParameter)
	add("PUT parameters/{component}/{vhost}/{name}", administrator, putParameter)
	add("DELETE parameters/{component}/{vhost}/{name}", administrator, deleteParameter)
	add("GET global-parameters", policymaker, s.listGlobalParameters)
	add("GET global-parameters/{name}", policymaker, s.getGlobalParameter)
	add("PUT global-parameters/{name}", policymaker, s.putGlobalParameter)
	add("DELETE global-parameters/{name}", policymaker, s.deleteGlobalParameter)

	for _, path := range []string{"definitions", "definitions/{vhost}", "all-configuration"} {
		add("GET "+path, administrator, s.exportDefinitions)
		add("POST "+path, administrator, s.importDefinitions)
	}
	add("GET backup", administrator, s.backup)

	add("GET /metrics", monitor, s.getMetrics)
	add("GET /metrics/per-object", monitor, s.getMetrics)
	add("GET /metrics/totals", monitor, s.getTotalMetrics)
	if s.config.Pprof {
		add("GET /debug/pprof/profile", administrator, recordCPU)
		add("GET /debug/pprof/trace", administrator, recordTrace)
		add("GET /debug/pprof/{name}", administrator, getProfile)
		add("GET /debug/pprof", administrator, listProfiles)
	}
	return routes
}
