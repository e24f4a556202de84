package vhost

import "github.com/settmq/settmq/internal/commit"

// A cluster stores the logins of its console, so that they outlast the leader. What a record
// says is the console's affair, and so is their number. A single node stores none.

// KeepLogin stores a record with the next commit, or with nil deletes it.
func (r *Registry) KeepLogin(token string, record []byte) {
	if !r.config.Replicated {
		return
	}
	op := r.begin()
	defer op.End()
	if key := commit.KindLogin.Named(token); record == nil {
		r.Env.Committer.Delete(key)
	} else {
		r.Env.Committer.Put(key, record)
	}
}

// SyncLogins returns once what KeepLogin was given is committed.
func (r *Registry) SyncLogins() error {
	if !r.config.Replicated {
		return nil
	}
	return r.Env.Committer.Flush()
}

// TakeLogins returns the records that the broker found at its start, by token.
func (r *Registry) TakeLogins() map[string][]byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	found := r.logins
	r.logins = nil
	return found
}

// loadLogins needs the gate. A damaged one only has its user log in again.
func (r *Registry) loadLogins() error {
	forget := func(key []byte, _ error) { r.Env.Committer.Delete(commit.KindLogin.Named(string(key[1:]))) }
	r.logins = map[string][]byte{}
	return commit.Load(r.Env.Committer.Store(), commit.KindLogin, func(key, record []byte) error {
		if r.config.Replicated {
			r.logins[string(key[1:])] = record
		} else {
			forget(key, nil)
		}
		return nil
	}, forget)
}
