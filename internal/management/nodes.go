package management

import (
	"maps"
	"os"
	"runtime"
	runtimemetrics "runtime/metrics"
	"slices"
	"strconv"
	"time"
)

func (s *Server) listNodes(r *request) error { return r.list(s.nodes()) }

func (s *Server) getNode(r *request) error {
	for _, o := range s.nodes() {
		if o["name"] == r.PathValue("name") {
			return r.show(o)
		}
	}
	return errNotFound
}

func (s *Server) nodes() (all []object) {
	has, alarms := s.config.Resources(), s.registry.Alarms()
	own := object{
		"name": s.config.NodeName, "type": "disc", "running": true, "os_pid": strconv.Itoa(os.Getpid()),
		"uptime": time.Since(s.started).Milliseconds(), "processors": runtime.GOMAXPROCS(0), "partitions": []string{},
		"mem_used": memoryUsed(), "mem_limit": has.MemoryLimit, "mem_alarm": alarms["memory"] != "",
		"disk_used": has.DiskUsed, "disk_free": has.DiskFree, "disk_free_limit": has.DiskFreeLimit, "disk_free_alarm": alarms["disk"] != "",
		"fd_used": has.Descriptors, "fd_total": has.DescriptorLimit, "exchange_types": exchangeTypes(),
	}
	if s.config.Members == nil {
		return []object{own}
	}
	for _, m := range s.config.Members() {
		o := memberObject(m)
		if m.Name == s.config.NodeName {
			maps.Copy(o, own)
		}
		all = append(all, o)
	}
	return all
}

// memberObject is what any node knows of a member of its cluster.
func memberObject(m Member) object {
	return object{"name": m.Name, "type": "disc", "running": m.Running, "cluster": m}
}

func (s *Server) alarms() []object {
	all, alarms := []object{}, s.registry.Alarms()
	for _, source := range slices.Sorted(maps.Keys(alarms)) {
		all = append(all, object{"source": source, "reason": alarms[source], "resource": source, "node": s.config.NodeName})
	}
	return all
}

// memoryUsed leaves out the store's mapped files, which the system can drop.
func memoryUsed() uint64 {
	samples := []runtimemetrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	runtimemetrics.Read(samples)
	return samples[0].Value.Uint64() - samples[1].Value.Uint64()
}
