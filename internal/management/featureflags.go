package management

import "slices"

// featureFlags are those of RabbitMQ's that clients look for before they use a
// feature. NServiceBus does not start without stream_queue.
var featureFlags = []string{
	"detailed_queues_endpoint", "drop_unroutable_metric", "empty_basic_get_metric", "implicit_default_bindings",
	"quorum_queue", "stream_queue", "user_limits", "virtual_host_metadata",
}

func listFeatureFlags(r *request) error {
	var all []object
	for _, name := range featureFlags {
		all = append(all, object{
			"name": name, "desc": "", "doc_url": "", "state": "enabled", "stability": "required", "provided_by": "rabbit",
			"require_level": "hard", "experiment_level": "supported", "callbacks": []string{},
		})
	}
	return r.list(all)
}

func enableFeatureFlag(r *request) error {
	if name := r.PathValue("name"); !slices.Contains(featureFlags, name) {
		return badRequest("unsupported feature flag %s", name)
	}
	return r.done(nil)
}
