package management

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// health answers a check, which has failed if there is a reason.
func (r *request) health(reason string, details object) error {
	status, o := http.StatusOK, object{"status": "ok"}
	if reason != "" {
		status, o = http.StatusServiceUnavailable, object{"status": "failed", "reason": reason}
	}
	maps.Copy(o, details)
	writeJSON(r.w, status, o)
	return nil
}

func (s *Server) checkAlarms(r *request) error {
	if alarms := s.alarms(); len(alarms) > 0 {
		return r.health("There are alarms in effect in the cluster", object{"alarms": alarms})
	}
	return r.health("", nil)
}

// checkStorage passes once the committer has finished a round, so it fails or
// hangs exactly when a durable declare would.
func (s *Server) checkStorage(r *request) error {
	if err := s.admin.Sync(); err != nil {
		return r.health(err.Error(), nil)
	}
	return r.health("", nil)
}

func (s *Server) checkQuorum(r *request) error {
	voters, running := 0, 0
	if s.config.Members != nil {
		for _, m := range s.config.Members() {
			if m.Role == "learner" {
				continue
			}
			voters++
			if m.Running {
				running++
			}
		}
	}
	switch {
	case voters <= 1:
		return r.health("", object{"reason": "single node cluster"})
	case running-1 <= voters/2:
		return r.health("The cluster would lose its majority if this node stopped", nil)
	}
	return r.health("", nil)
}

func (s *Server) checkPort(r *request) error {
	port, err := strconv.ParseUint(r.PathValue("port"), 10, 16)
	if err != nil {
		return badRequest("Invalid port")
	}
	var ports []uint16
	for _, l := range s.config.Listeners {
		ports = append(ports, l.Addr.Port())
	}
	if !slices.Contains(ports, uint16(port)) {
		return r.health("No active listener", object{"missing": port, "ports": ports})
	}
	return r.health("", object{"port": port})
}

func (s *Server) checkProtocols(r *request) error {
	aliases := map[string]string{"amqp091": "amqp", "amqp0-9-1": "amqp", "amqp0_9_1": "amqp", "amqp0.9.1": "amqp", "amqps": "amqp/ssl"}
	for _, name := range []string{"mqtt", "stomp"} {
		aliases[name+"s"], aliases["web-"+name], aliases["web_"+name] = name+"/ssl", "http/web-"+name, "http/web-"+name
	}
	var active, absent []string
	for _, l := range s.config.Listeners {
		active = append(active, l.Protocol)
	}
	for name := range strings.SplitSeq(strings.ToLower(r.PathValue("protocols")), ",") {
		if !slices.Contains(active, name) && !slices.Contains(active, aliases[name]) {
			absent = append(absent, name)
		}
	}
	if len(absent) > 0 {
		return r.health("No active listener", object{"missing": absent, "protocols": active})
	}
	return r.health("", object{"protocols": active})
}

func (s *Server) checkCertificate(r *request) error {
	days, known := map[string]int{"days": 1, "weeks": 7, "months": 30, "years": 365}[r.PathValue("unit")]
	n, err := strconv.ParseUint(r.PathValue("within"), 10, 16)
	if err != nil || !known {
		return badRequest("expected a number of days, weeks, months or years")
	}
	if expiry := s.config.Resources().CertificateExpiry; !expiry.IsZero() && expiry.Before(time.Now().AddDate(0, 0, int(n)*days)) {
		return r.health("Certificates expiring", object{"expired": []object{{"node": s.config.NodeName, "certificate_expires_on": []time.Time{expiry}}}})
	}
	return r.health("", nil)
}

// checkConnectionLimit fails while new connections are turned away.
func (s *Server) checkConnectionLimit(r *request) error {
	if s.config.Resources().Full {
		return r.health("node connection limit is reached", nil)
	}
	return r.health("", nil)
}

// checkMember is RabbitMQ's oldest check, which fails under an alarm too. Its
// failures have the status 200.
func (s *Server) checkMember(r *request) error {
	m, err := s.member(cmp.Or(r.PathValue("node"), s.config.NodeName))
	if err != nil {
		return err
	}
	reason := s.admin.Alarm()
	if !m.Running {
		reason = "the node is not running"
	} else if err := s.admin.Sync(); err != nil {
		reason = err.Error()
	}
	if reason != "" {
		return r.ok(object{"status": "failed", "reason": reason})
	}
	return r.health("", nil)
}

// checkClusterSize passes while every member runs.
func (s *Server) checkClusterSize(r *request) error {
	if slices.ContainsFunc(s.members(), func(m Member) bool { return !m.Running }) {
		return r.health("Cluster has not reached its target size", nil)
	}
	return r.health("", nil)
}
