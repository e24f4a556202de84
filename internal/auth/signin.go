package auth

import (
	"context"
	"time"
)

// SignIn is the authorisation-code flow with PKCE, for one resource server. It keeps nothing
// between Begin and Finish, so strangers cannot fill a table, and any node can finish.
type SignIn interface {
	// Audience tells it from the others, and Label is for people.
	Audience() string
	Label() string
	// Begin returns where to send a browser, which the issuer then sends to redirect.
	Begin(ctx context.Context, redirect string) (Authorization, error)
	// Finish trades the code for a token.
	Finish(ctx context.Context, c Callback) (Grant, error)
}

// Authorization is a sign-in that has begun. The browser keeps State, to compare with
// what comes back, and Verifier.
type Authorization struct{ URL, State, Verifier string }

// Callback is what a browser has once it is back. Issuer is empty if that did not name itself.
type Callback struct{ Redirect, Code, Verifier, Issuer string }

// Grant is a finished sign-in. It is safe for concurrent use.
type Grant interface {
	// User returns the user of a token that is valid now, and refreshes that as needed.
	User(now time.Time) (*User, error)
	// EndURL returns where a browser signs out at the issuer and is sent back from, or "".
	EndURL(back string) string
}
