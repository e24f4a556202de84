package vhost

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"os"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
)

// ClusterNameParameter is the global parameter that holds the cluster's name.
const ClusterNameParameter = "cluster_name"

// Parameter is a global parameter: a value that the broker keeps for operators.
type Parameter struct {
	Name  string
	Value json.RawMessage
}

// Validate checks the parameter before it is stored.
func (p *Parameter) Validate() error {
	if n, limit := len(p.Value), commit.MaxRecordBytes/2; n > limit {
		return reply.PreconditionFailed.Errorf("the value takes %d bytes, and the limit is %d", n, limit)
	}
	var name string
	if p.Name == ClusterNameParameter && (json.Unmarshal(p.Value, &name) != nil || name == "" || len(name) > 255) {
		return reply.PreconditionFailed.Errorf("the cluster's name is a string of 1 to 255 bytes")
	}
	return CheckName(p.Name)
}

// CheckName refuses a name that is empty or too long.
func CheckName(name string) error {
	if name == "" {
		return reply.PreconditionFailed.Errorf("the name is empty")
	}
	return checkSize(nil, name)
}

func (r *Registry) loadParameters() error {
	r.parameters = map[string]json.RawMessage{}
	return commit.Load(r.Env.Committer.Store(), commit.KindParameter, func(key, value []byte) error {
		if !json.Valid(value) {
			return errors.New("malformed parameter")
		}
		r.parameters[string(key[1:])] = value
		return nil
	}, r.reportDamage)
}

// Parameters returns the global parameters by name.
func (r *Registry) Parameters() map[string]json.RawMessage {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return maps.Clone(r.parameters)
}

// PutParameter creates or replaces a global parameter.
func (r *Registry) PutParameter(p Parameter) (created bool, err error) {
	if err := p.Validate(); err != nil {
		return false, err
	}
	err = r.durably(func(*queue.Op) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		created = r.parameters[p.Name] == nil
		r.putParameter(p)
		return nil
	})
	return created, err
}

func (r *Registry) putParameter(p Parameter) {
	r.parameters[p.Name] = p.Value
	r.Env.Committer.Put(commit.KindParameter.Named(p.Name), bytes.Clone(p.Value))
}

// DeleteParameter deletes a global parameter.
func (r *Registry) DeleteParameter(name string) error {
	return r.durably(func(*queue.Op) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.parameters[name] == nil {
			return reply.NotFound.Errorf("no global parameter '%s'", name)
		}
		delete(r.parameters, name)
		r.Env.Committer.Delete(commit.KindParameter.Named(name))
		return nil
	})
}

// ClusterName returns the name that the broker announces.
func (r *Registry) ClusterName() (name string) {
	r.mu.RLock()
	value := r.parameters[ClusterNameParameter]
	r.mu.RUnlock()
	if json.Unmarshal(value, &name) != nil {
		return cmp.Or(r.config.ClusterName, HostName())
	}
	return name
}

// StoredClusterName is for a node that runs no broker, and returns "" if no name has been set.
// get reads a key of its copy of the replicated store.
func StoredClusterName(get func(key []byte) ([]byte, error)) (name string) {
	key := commit.KindParameter.Named(ClusterNameParameter)
	value, err := get(key)
	if err == nil {
		value, err = commit.Unseal(key, value)
	}
	if err != nil || json.Unmarshal(value, &name) != nil {
		return ""
	}
	return name
}

// HostName returns the name of a node or cluster that has been given none.
func HostName() string {
	host, _ := os.Hostname() // the name is only shown
	return "settmq@" + host
}
