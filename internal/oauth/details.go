package oauth

import (
	"cmp"
	"slices"
	"strings"

	"github.com/settmq/settmq/internal/auth"
)

// detailedScopes returns the scopes that a rich authorisation request (RFC 9396) comes to.
func (config *Config) detailedScopes(c claims) (scopes []string) {
	for _, item := range items(c["authorization_details"]) {
		detail, _ := as[claims](item)
		if config.ResourceType == "" || detail.text("type") != config.ResourceType {
			continue
		}
		actions := detail.strings("actions")
		slices.Sort(actions)
		actions = slices.Compact(actions)
		for _, location := range detail.strings("locations") {
			patterns, ours := config.parseLocation(location)
			if !ours {
				continue
			}
			for _, action := range actions {
				switch action {
				case "configure", "write", "read":
					scopes = append(scopes, config.Audience+"."+action+":"+patterns)
				case "administrator", "monitoring", "policymaker", "management":
					scopes = append(scopes, config.Audience+".tag:"+action)
				}
			}
		}
	}
	return scopes
}

// parseLocation turns cluster:C/vhost:V/queue:Q/routing-key:K into V/Q/K.
func (config *Config) parseLocation(location string) (patterns string, ours bool) {
	given := map[string]string{}
	for attribute := range strings.SplitSeq(location, "/") {
		if words := strings.Split(attribute, ":"); len(words) > 1 {
			given[words[0]] = words[1]
		}
	}
	cluster, queue, exchange := auth.Wildcard(given["cluster"]), given["queue"], given["exchange"]
	if !cluster.Match(config.Audience, "") || (queue != "" && exchange != "" && queue != exchange) {
		return "", false
	}
	return cmp.Or(given["vhost"], "*") + "/" + cmp.Or(queue, exchange, "*") + "/" + cmp.Or(given["routing-key"], "*"), true
}
