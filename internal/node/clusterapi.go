package node

import (
	"encoding/json"
	"errors"
	"net/http"
	"strconv"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/cluster"
	"github.com/settmq/settmq/internal/management"
)

// describeCluster adds the cluster to an instance's API.
func (n *Node) describeCluster(api *management.Config) {
	api.NodeName = n.config.NodeID
	api.Members = n.members
	api.AdminRoutes = map[string]http.Handler{
		"PUT /api/cluster/members/{name}":    http.HandlerFunc(n.addMember),
		"DELETE /api/cluster/members/{name}": http.HandlerFunc(n.removeMember),
		"POST /api/cluster/leader":           http.HandlerFunc(n.transferLeader),
	}
}

func (n *Node) members() (members []management.Member) {
	for _, m := range n.member.Status().Members {
		members = append(members, management.Member{Name: m.Name, Running: m.Running, ID: m.ID, Address: m.Address, Role: m.Role, Lag: m.Lag})
	}
	return members
}

func (n *Node) addMember(w http.ResponseWriter, r *http.Request) {
	var body struct{ Address string }
	if readBody(w, r, &body) {
		answerChange(w, n.member.Add(r.Context(), r.PathValue("name"), body.Address))
	}
}

func (n *Node) removeMember(w http.ResponseWriter, r *http.Request) {
	answerChange(w, n.member.Remove(r.Context(), r.PathValue("name")))
}

// transferLeader answers before it acts, since acting ends this instance.
func (n *Node) transferLeader(w http.ResponseWriter, r *http.Request) {
	var body struct{ Name string }
	if !readBody(w, r, &body) {
		return
	}
	name, err := n.member.Successor(body.Name)
	if err != nil {
		answerChange(w, err)
		return
	}
	answerJSON(w, http.StatusAccepted, map[string]string{"name": name})
	_ = http.NewResponseController(w).Flush() // the transfer was asked for, whether or not the client listens
	if err := n.member.Transfer(name); err != nil {
		n.config.Logger.Warn().Err(err).Msg("cannot hand over leadership")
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

// newStandby returns what answers for this node while it has no instance.
func (n *Node) newStandby() *management.Standby {
	api := n.managementConfig()
	n.describeCluster(&api)
	return management.NewStandby(management.StandbyConfig{
		Config: api, RemoteGuest: n.config.RemoteGuest, Alarms: n.ownAlarms,
		Trouble: func() error { return n.member.Status().Trouble },
		Login:   func(name, password string) (*auth.User, error) { return auth.LoginFrom(n.member.Get, name, password) },
	})
}
