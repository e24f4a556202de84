package bench

import (
	"fmt"

	"github.com/prometheus/procfs"
)

// process is a broker on this machine, as Linux's /proc shows it. A nil process
// is one that is not watched.
type process struct{ proc procfs.Proc }

// usage is what a process has used since it started.
type usage struct {
	cpuSeconds float64
	// diskBytes counts pages as they are dirtied, whether or not they are synced.
	diskBytes uint64
}

func findProcess(pid int) (*process, error) {
	if pid == 0 {
		return nil, nil
	}
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return nil, fmt.Errorf("cannot watch process %d: %w", pid, err)
	}
	p := &process{proc}
	_, err = p.usage()
	return p, err
}

func (p *process) usage() (*usage, error) {
	if p == nil {
		return nil, nil
	}
	stat, err := p.proc.Stat()
	if err != nil {
		return nil, fmt.Errorf("cannot read the CPU time of process %d: %w", p.proc.PID, err)
	}
	io, err := p.proc.IO()
	if err != nil {
		return nil, fmt.Errorf("cannot read the disk writes of process %d: %w", p.proc.PID, err)
	}
	return &usage{stat.CPUTime(), io.WriteBytes}, nil
}
