package management

import (
	"encoding/json"
	"time"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/session"
)

// keptLogin is a login as a cluster stores it for its next leader. A sign-in at an issuer is
// not kept, since that would put its refresh token on every disk.
type keptLogin struct {
	User     string     `json:"user"`
	Password []byte     `json:"password,omitempty"`
	Token    *auth.User `json:"token,omitempty"`
	Expires  time.Time  `json:"expires"`
}

// inherit takes over the logins of the last leader.
func (ls *logins) inherit(store session.KeptLogins) {
	ls.store, ls.byToken = store, map[token]login{}
	for name, record := range store.TakeLogins() {
		var l keptLogin
		if len(name) != len(token{}) || json.Unmarshal(record, &l) != nil || (l.Token != nil && l.Token.Token == nil) || time.Now().After(l.Expires) {
			store.KeepLogin(name, nil)
			continue
		}
		ls.byToken[token([]byte(name))] = login{user: l.User, password: l.Password, token: l.Token, expires: l.Expires}
	}
}

// put needs the mutex, as does forget.
func (ls *logins) put(t token, l login) {
	ls.byToken[t] = l
	if l.grant == nil {
		record, _ := json.Marshal(keptLogin{l.user, l.password, l.token, l.expires}) // it is plain data
		ls.store.KeepLogin(string(t[:]), record)
	}
}

func (ls *logins) forget(t token) {
	if _, known := ls.byToken[t]; known {
		delete(ls.byToken, t)
		ls.store.KeepLogin(string(t[:]), nil)
	}
}
