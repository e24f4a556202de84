package management

import (
	"maps"
	"math"
	"os"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/management/metrics"
)

// members returns the nodes of the cluster, or this one alone.
func (s *Server) members() []Member {
	if s.config.Members == nil {
		return []Member{{Name: s.config.NodeName, Running: true, Role: "leader"}}
	}
	return s.config.Members()
}

// member returns the named node.
func (s *Server) member(name string) (Member, error) {
	for _, m := range s.members() {
		if m.Name == name {
			return m, nil
		}
	}
	return Member{}, errNotFound
}

// onNode is for a route whose {node} must be one of the cluster's.
func (s *Server) onNode(handle func(*request) error) func(*request) error {
	return func(r *request) error {
		if _, err := s.member(r.PathValue("node")); err != nil {
			return err
		}
		return handle(r)
	}
}

func (s *Server) listNodes(r *request) error {
	var all []object
	for _, m := range s.members() {
		all = append(all, s.nodeObject(r, m))
	}
	return r.list(all)
}

func (s *Server) getNode(r *request) error {
	m, err := s.member(r.PathValue("node"))
	if err != nil {
		return err
	}
	o := s.nodeObject(r, m)
	if r.flag("memory") {
		o["memory"] = s.memoryOf(m.Name, false)
	}
	if r.flag("binary") {
		o["binary"] = object{}
	}
	return r.show(o)
}

// memberObject is what any node knows of a member of its cluster.
func memberObject(m Member) object {
	return object{"name": m.Name, "type": "disc", "running": m.Running, "being_drained": false, "cluster": m}
}

func (s *Server) nodeObject(r *request, m Member) object {
	o := memberObject(m)
	if m.Name != s.config.NodeName {
		return o
	}
	if s.config.Members == nil {
		delete(o, "cluster")
	}
	has, alarms := s.config.Resources(), s.admin.Alarms()
	maps.Copy(o, versions())
	maps.Copy(o, object{
		"running": true, "os_pid": strconv.Itoa(os.Getpid()), "uptime": time.Since(s.started).Milliseconds(),
		"processors": runtime.GOMAXPROCS(0), "run_queue": metrics.RuntimeCount("/sched/goroutines/runnable:goroutines"),
		"mem_limit": has.MemoryLimit, "mem_alarm": alarms["memory"] != "", "mem_calculation_strategy": "allocated",
		"disk_used": has.DiskUsed, "disk_free_limit": has.DiskFreeLimit, "disk_free_alarm": alarms["disk"] != "", "db_dir": s.config.DataDir,
		"fd_total": has.DescriptorLimit, "sockets_total": has.DescriptorLimit,
		"proc_total": math.MaxInt32, // goroutines have no limit, and monitors divide by this
		"rates_mode": "basic", "exchange_types": exchangeTypes(), "auth_mechanisms": s.authMechanisms(), "contexts": s.contexts(),
		"enabled_plugins": plugins(), "applications": s.applications(),

		"partitions": []string{}, "cluster_links": []object{}, "log_files": []string{}, "config_files": []string{},
		"net_ticktime": 0, "ra_open_file_metrics": object{}, "metrics_gc_queue_length": object{},
	})
	s.addBudget(o)
	if r.columns().showRates() {
		watch(s.samples, r, []*Server{s}, (*Server).nodeSubject)
	}
	s.samples.rated(s.nodeSubject()).addTo(o)
	for _, name := range []string{"io_read_avg_time", "io_write_avg_time", "io_sync_avg_time", "io_seek_avg_time"} {
		o[name], o[name+detailsSuffix] = 0.0, rate(0)
	}
	if n, took := s.config.Commits.Total(); n > 0 {
		o["io_sync_avg_time"] = took.Seconds() * 1000 / float64(n)
	}
	return o
}

type nodeKey struct{}

func (s *Server) nodeSubject() subject {
	has, totals := s.config.Resources(), s.brokerTotals()
	_, clients := s.admin.ClientCounts()
	commits, _ := s.config.Commits.Total()
	counts := append(churnCounts(totals.Churn, clients), []count{
		{"mem_used", metrics.MemoryUsed()}, {"disk_free", has.DiskFree}, {"fd_used", int64(has.Descriptors)},
		{"sockets_used", clients.ConnectionsOpened - clients.ConnectionsClosed}, {"proc_used", int64(runtime.NumGoroutine())},
		{"gc_num", metrics.RuntimeCount("/gc/cycles/total:gc-cycles")}, {"gc_bytes_reclaimed", metrics.RuntimeCount("/gc/heap/frees:bytes")},
		{"io_sync_count", commits},
	}...)
	// These count the work of parts that settmq does not have.
	for _, name := range []string{
		"context_switches", "io_read_count", "io_read_bytes", "io_write_count", "io_write_bytes", "io_seek_count", "io_reopen_count",
		"mnesia_ram_tx_count", "mnesia_disk_tx_count", "msg_store_read_count", "msg_store_write_count",
		"queue_index_read_count", "queue_index_write_count",
	} {
		counts = append(counts, count{name, 0})
	}
	return subject{nodeKey{}, counts}
}

func (s *Server) applications() []object {
	all := []object{{"name": "settmq", "description": "settmq", "version": s.config.Version}}
	for _, name := range append([]string{"rabbit"}, plugins()...) {
		all = append(all, object{"name": name, "description": "Built into settmq", "version": definitions.RabbitMQVersion})
	}
	return all
}

func (s *Server) authMechanisms() (all []object) {
	for _, m := range [][2]string{
		{"PLAIN", "A name and a password"}, {"AMQPLAIN", "A name and a password in a table"},
		{"ANONYMOUS", "The user guest"}, {"EXTERNAL", "The client's certificate"},
	} {
		all = append(all, object{"name": m[0], "description": m[1], "enabled": m[0] != "EXTERNAL" || s.config.ClientCertificates})
	}
	return all
}

func (s *Server) alarms() []object {
	all, alarms := []object{}, s.admin.Alarms()
	for _, source := range slices.Sorted(maps.Keys(alarms)) {
		all = append(all, object{"source": source, "reason": alarms[source], "resource": source, "node": s.config.NodeName})
	}
	return all
}

// resetStatistics forgets the history and the samples behind rates. Counts are the broker's own,
// and stay.
func (s *Server) resetStatistics(r *request) error {
	s.samples.reset()
	s.recorder.reset()
	return r.done(nil)
}

func (s *Server) listLoginAttempts(r *request) error {
	var all []object
	attempts := s.config.Broker.Logins.Read()
	for _, protocol := range slices.Sorted(maps.Keys(attempts)) {
		n := attempts[protocol]
		all = append(all, object{
			"protocol": protocol, "auth_attempts": n.Succeeded + n.Failed, "auth_attempts_succeeded": n.Succeeded, "auth_attempts_failed": n.Failed,
		})
	}
	if r.PathValue("node") != s.config.NodeName {
		all = nil // the leader checks every login
	}
	return r.list(all)
}

func (s *Server) resetLoginAttempts(r *request) error {
	if r.PathValue("node") == s.config.NodeName {
		s.config.Broker.Logins.Reset()
	}
	return r.done(nil)
}
