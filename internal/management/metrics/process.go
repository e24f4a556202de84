package metrics

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"time"

	"github.com/prometheus/procfs"
)

// RuntimeCount returns one of runtime/metrics' whole numbers.
func RuntimeCount(name string) int64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

// MemoryUsed leaves out the store's mapped files, which the system can drop.
func MemoryUsed() int64 {
	return RuntimeCount("/memory/classes/total:bytes") - RuntimeCount("/memory/classes/heap/released:bytes")
}

// Runtime writes the metrics that dashboards expect of any Go program, under
// the names that Prometheus's library gives them.
func (x *Writer) Runtime() {
	x.single(metric{"go_info", "The version of Go.", 1}, "version", runtime.Version())
	x.all([]metric{
		{"go_goroutines", "Goroutines alive.", float64(runtime.NumGoroutine())},
		{"go_threads", "Threads that the runtime owns.", float64(RuntimeCount("/sched/threads/total:threads"))},
		{"go_sched_gomaxprocs_threads", "GOMAXPROCS.", float64(runtime.GOMAXPROCS(0))},
		{"go_gc_gogc_percent", "GOGC.", float64(RuntimeCount("/gc/gogc:percent"))},
		{"go_gc_gomemlimit_bytes", "GOMEMLIMIT.", float64(RuntimeCount("/gc/gomemlimit:bytes"))},
	})
	x.writeMemStats()
	x.writePauses()
	x.writeProcess()
}

func (x *Writer) writeMemStats() {
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	for _, stat := range []struct {
		name, field string
		value       uint64
	}{
		{"alloc_bytes", "Alloc", m.Alloc}, {"alloc_bytes_total", "TotalAlloc", m.TotalAlloc}, {"sys_bytes", "Sys", m.Sys},
		{"mallocs_total", "Mallocs", m.Mallocs}, {"frees_total", "Frees", m.Frees},
		{"heap_alloc_bytes", "HeapAlloc", m.HeapAlloc}, {"heap_sys_bytes", "HeapSys", m.HeapSys},
		{"heap_idle_bytes", "HeapIdle", m.HeapIdle}, {"heap_inuse_bytes", "HeapInuse", m.HeapInuse},
		{"heap_released_bytes", "HeapReleased", m.HeapReleased}, {"heap_objects", "HeapObjects", m.HeapObjects},
		{"stack_inuse_bytes", "StackInuse", m.StackInuse}, {"stack_sys_bytes", "StackSys", m.StackSys},
		{"mspan_inuse_bytes", "MSpanInuse", m.MSpanInuse}, {"mspan_sys_bytes", "MSpanSys", m.MSpanSys},
		{"mcache_inuse_bytes", "MCacheInuse", m.MCacheInuse}, {"mcache_sys_bytes", "MCacheSys", m.MCacheSys},
		{"buck_hash_sys_bytes", "BuckHashSys", m.BuckHashSys}, {"gc_sys_bytes", "GCSys", m.GCSys},
		{"other_sys_bytes", "OtherSys", m.OtherSys}, {"next_gc_bytes", "NextGC", m.NextGC},
		{"last_gc_time_seconds", "LastGC", m.LastGC / uint64(time.Second)},
	} {
		x.single(metric{"go_memstats_" + stat.name, stat.field + " of Go's runtime.MemStats.", float64(stat.value)})
	}
}

func (x *Writer) writePauses() {
	const name, quarters = "go_gc_duration_seconds", 4
	stats := debug.GCStats{PauseQuantiles: make([]time.Duration, quarters+1)}
	debug.ReadGCStats(&stats)
	x.header(name, "Pauses for garbage collection.", "summary")
	for i, pause := range stats.PauseQuantiles {
		x.series(name, pause.Seconds(), "quantile", strconv.FormatFloat(float64(i)/quarters, 'g', -1, 64))
	}
	x.series(name+"_sum", stats.PauseTotal.Seconds())
	x.series(name+"_count", float64(stats.NumGC))
}

// writeProcess writes what /proc tells, which is nothing where there is none.
func (x *Writer) writeProcess() {
	p, err := procfs.Self()
	if err != nil {
		return
	}
	if stat, err := p.Stat(); err == nil {
		x.all([]metric{
			{"process_cpu_seconds_total", "Processor time used.", stat.CPUTime()},
			{"process_virtual_memory_bytes", "Virtual memory in use.", float64(stat.VirtualMemory())},
			{"process_resident_memory_bytes", "Resident memory, with mapped files.", float64(stat.ResidentMemory())},
		})
		if started, err := stat.StartTime(); err == nil {
			x.single(metric{"process_start_time_seconds", "When the process started, since 1970.", started})
		}
	}
	if n, err := p.FileDescriptorsLen(); err == nil {
		x.single(metric{"process_open_fds", "Descriptors open.", float64(n)})
	}
	if limits, err := p.Limits(); err == nil {
		x.single(metric{"process_max_fds", "The limit on descriptors.", float64(limits.OpenFiles)})
		x.single(metric{"process_virtual_memory_max_bytes", "The limit on virtual memory.", float64(limits.AddressSpace)})
	}
	if network, err := p.Netstat(); err == nil && network.InOctets != nil && network.OutOctets != nil {
		x.single(metric{"process_network_receive_bytes_total", "Bytes received in the network namespace.", *network.InOctets})
		x.single(metric{"process_network_transmit_bytes_total", "Bytes sent in the network namespace.", *network.OutOctets})
	}
}
