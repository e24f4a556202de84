package oauthtest

import (
	"crypto/rand"
	"fmt"
	"html"
	"maps"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/oauth2"
)

// ClientID is the one client that the issuer knows.
const ClientID = "console"

// Person is who signs in.
type Person struct {
	Claims Claims
	// Life is that of each token.
	Life time.Duration
	// ClientSecret, if not empty, is what the client has to show.
	ClientSecret string
}

// flow is the state of the authorisation-code flow. Codes and refresh tokens work once.
type flow struct {
	person  *Person
	codes   map[string]url.Values // the request that each was given for
	refresh string
}

// SetPerson says who signs in from now on. With nil, no token is given or refreshed.
func (i *Issuer) SetPerson(p *Person) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.person = p
}

// authorize shows a page with the links Allow and Deny.
func (i *Issuer) authorize(w http.ResponseWriter, r *http.Request) {
	q := r.URL.Query()
	if q.Get("client_id") != ClientID || q.Get("response_type") != "code" || q.Get("code_challenge_method") != "S256" {
		http.Error(w, "this is not the authorisation-code flow with PKCE", http.StatusBadRequest)
		return
	}
	if i.codes == nil {
		i.codes = map[string]url.Values{}
	}
	code := rand.Text()
	i.codes[code] = q
	back := func(name, value string) string {
		return html.EscapeString(q.Get("redirect_uri") + "?" + url.Values{name: {value}, "state": {q.Get("state")}, "iss": {i.URL}}.Encode())
	}
	w.Header().Set("Content-Type", "text/html")
	_, _ = fmt.Fprintf(w, `<nav><a href="%s">Allow</a> <a href="%s">Deny</a></nav>`, back("code", code), back("error", "access_denied"))
}

func (i *Issuer) trade(w http.ResponseWriter, r *http.Request) {
	granted := i.refresh != "" && r.PostFormValue("refresh_token") == i.refresh
	if asked := i.codes[r.PostFormValue("code")]; asked != nil {
		delete(i.codes, r.PostFormValue("code"))
		granted = asked.Get("code_challenge") == oauth2.S256ChallengeFromVerifier(r.PostFormValue("code_verifier")) &&
			asked.Get("redirect_uri") == r.PostFormValue("redirect_uri")
	}
	p := i.person
	if !granted || p == nil || r.PostFormValue("client_id") != ClientID || r.PostFormValue("client_secret") != p.ClientSecret {
		answer(w, http.StatusBadRequest, map[string]string{"error": "invalid_grant"})
		return
	}
	claims := Claims{"exp": time.Now().Add(p.Life).Unix()}
	maps.Copy(claims, p.Claims)
	i.refresh = rand.Text()
	answer(w, http.StatusOK, map[string]string{
		"token_type": "Bearer", "access_token": i.TokenBy(i.key, claims), "refresh_token": i.refresh,
		"id_token": i.TokenBy(i.key, Claims{"aud": ClientID}),
	})
}
