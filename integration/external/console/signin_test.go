package console

import (
	"time"

	"github.com/chromedp/chromedp"

	"github.com/settmq/settmq/internal/node"
	"github.com/settmq/settmq/internal/oauth"
	"github.com/settmq/settmq/internal/oauth/oauthtest"
)

// testSignIn goes through an issuer that insists on PKCE and on the client's secret.
func testSignIn(p *page) {
	issuer := oauthtest.New(p.T)
	verifier, err := oauth.New([]oauth.Config{{
		Audience: oauthtest.Audience, Issuer: issuer.URL, ClientID: oauthtest.ClientID, ClientSecret: "s3cret", Label: "Example",
	}})
	must(p.T, err)
	p.Cleanup(verifier.Close)
	n, err := node.Start(node.Config{
		InMemory: true, MemoryLimit: -1, AMQPAddr: "127.0.0.1:0", HTTPAddr: "127.0.0.1:0",
		Clients: node.Clients{HTTPPathPrefix: "/mq"}, Tokens: node.Tokens{OAuth: verifier, SignIns: verifier.SignIns()},
	})
	must(p.T, err)
	p.Cleanup(func() { must(p.T, n.Close()) })
	p.url = "http://" + n.Addrs()["http"] + "/mq/"
	person := func(life time.Duration, scope string) {
		issuer.SetPerson(&oauthtest.Person{Life: life, ClientSecret: "s3cret", Claims: oauthtest.Claims{"sub": "alice", "scope": scope}})
	}
	signIn := func(answer string) {
		p.click("form", "Sign in with Example")
		p.click("nav", answer)
	}

	person(time.Hour, "rabbitmq.read:*/*")
	p.do(chromedp.Navigate(p.url + "#/exchanges"))
	p.sees("button", "Sign in with Example", "Log in")
	p.look("sign-in")
	signIn("Deny")
	p.sees("[role=alert]", "access_denied")
	signIn("Allow")
	p.sees("[role=alert]", "no tag that lets it use the console")

	// A code that this tab did not ask for is never traded.
	trades := issuer.Requests("/token")
	p.click("form", "Sign in with Example")
	p.until(`(a => a && (a.href = a.href.replace('state=', 'state=other'), a.click(), true))(document.querySelector('nav a'))`)
	p.sees("[role=alert]", "did not begin in this tab")
	if issuer.Requests("/token") != trades {
		p.Error("the code was traded")
	}

	person(time.Hour, "rabbitmq.tag:management rabbitmq.read:*/*")
	signIn("Allow")
	p.sees("tbody", "amq.fanout")
	p.sees("aside", "alice")
	p.until(`location.search === '' && document.cookie === '' && !JSON.stringify([sessionStorage, localStorage]).match(/eyJ|verifier/)`)

	// The broker refreshes the token, and the new one's rights hold.
	person(3*time.Hour, "rabbitmq.tag:administrator rabbitmq.read:*/*")
	n.Advance(2 * time.Hour)
	p.do(chromedp.Reload())
	p.visit("/users", "Users")
	p.sees("tbody", "guest")

	p.click("aside", "Log out")
	p.sees("button", "Sign in with Example")
	if issuer.Requests("/logout") != 1 {
		p.Error("the browser was not signed out at the issuer")
	}

	signIn("Allow")
	p.sees("main h1", "Overview")
	issuer.SetPerson(nil)
	n.Advance(2 * time.Hour)
	p.sees("[role=alert]", "Your login has ended")

	p.logIn("anybody", issuer.Token(oauthtest.Claims{"scope": "rabbitmq.tag:management", "exp": time.Now().Add(5 * time.Hour).Unix()}))
	n.Advance(2 * time.Hour)
	p.sees("[role=alert]", "Your login has ended")
	p.logIn("guest", "guest")
}
