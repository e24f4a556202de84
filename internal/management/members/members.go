// Package members is the part of the HTTP API that lists and changes a cluster's members.
package members

import (
	"encoding/json"
	"errors"
	"net/http"
	"strconv"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/cluster"
	"github.com/settmq/settmq/internal/management"
)

// Describe adds a cluster to the configuration of an API.
func Describe(c *cluster.Cluster, config *management.Config) {
	a := &api{c, config.Logger}
	config.Members = a.members
	config.AdminRoutes = map[string]http.Handler{
		"PUT /api/cluster/members/{name}":    http.HandlerFunc(a.addMember),
		"DELETE /api/cluster/members/{name}": http.HandlerFunc(a.removeMember),
		"POST /api/cluster/leader":           http.HandlerFunc(a.transferLeader),
	}
}

type api struct {
	cluster *cluster.Cluster
	logger  zerolog.Logger
}

func (a *api) members() (members []management.Member) {
	for _, m := range a.cluster.Status().Members {
		members = append(members, management.Member{Name: m.Name, Running: m.Running, ID: m.ID, Address: m.Address, Role: m.Role, Lag: m.Lag})
	}
	return members
}

func (a *api) addMember(w http.ResponseWriter, r *http.Request) {
	var body struct{ Address string }
	if readBody(w, r, &body) {
		answerChange(w, a.cluster.Add(r.Context(), r.PathValue("name"), body.Address))
	}
}

func (a *api) removeMember(w http.ResponseWriter, r *http.Request) {
	answerChange(w, a.cluster.Remove(r.Context(), r.PathValue("name")))
}

// transferLeader answers before it acts, since acting ends this instance.
func (a *api) transferLeader(w http.ResponseWriter, r *http.Request) {
	var body struct{ Name string }
	if !readBody(w, r, &body) {
		return
	}
	name, err := a.cluster.Successor(body.Name)
	if err != nil {
		answerChange(w, err)
		return
	}
	answerJSON(w, http.StatusAccepted, map[string]string{"name": name})
	_ = http.NewResponseController(w).Flush() // the transfer was asked for, whether or not the client listens
	if err := a.cluster.Transfer(name); err != nil {
		a.logger.Warn().Err(err).Msg("cannot hand over leadership")
	}
}

func readBody(w http.ResponseWriter, r *http.Request, into any) bool {
	const limit = 4 << 10
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, limit))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if err != nil {
		answerJSON(w, http.StatusBadRequest, map[string]string{"error": "bad_request", "reason": "cannot read the body: " + err.Error()})
	}
	return err == nil
}

func answerChange(w http.ResponseWriter, err error) {
	switch {
	case err == nil:
		w.WriteHeader(http.StatusNoContent)
	case errors.Is(err, cluster.ErrUnknownMember):
		answerJSON(w, http.StatusNotFound, map[string]string{"error": "not_found", "reason": err.Error()})
	case errors.Is(err, cluster.ErrRefused):
		answerJSON(w, http.StatusBadRequest, map[string]string{"error": "bad_request", "reason": err.Error()})
	default:
		management.Unavailable(w, err.Error())
	}
}

func answerJSON(w http.ResponseWriter, status int, body map[string]string) {
	b, _ := json.Marshal(body) // strings always marshal
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(b)))
	w.WriteHeader(status)
	_, _ = w.Write(b) // a client that has gone needs no answer
}
