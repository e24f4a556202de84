package rabbitconf

import (
	"cmp"
	"slices"
	"strconv"
)

// tls maps the certificates of the services that have a TLS port. There is one for messaging,
// also over WebSocket, and one for HTTP.
func (t *translation) tls(secured []service) {
	var main, site pair
	var prefixes []string
	if slices.ContainsFunc(secured, func(s service) bool { return s.form == listed }) {
		prefixes = append(prefixes, "ssl_options.")
		main = t.takePair("ssl_options.")
		t.clientCertificates()
	}
	for _, s := range secured {
		if s.form == listed {
			continue
		}
		prefix := s.prefix + "ssl."
		prefixes = append(prefixes, prefix)
		if required, from := t.takeVerification(prefix); required {
			t.refuse(from, "this port cannot require client certificates")
		}
		shared, p := &site, t.takePair(prefix)
		if s.form == web {
			shared = &main
			if t.hasSetting("tls-client-ca") {
				t.note(p.cert, "this port asks for client certificates as ssl_options says")
			}
		}
		if !shared.cert.found() {
			*shared = p
		} else if p.cert.found() && p.cert.value != shared.cert.value {
			t.refuse(p.cert, "this port has the certificate of "+shared.cert.key+", which names another")
		}
	}
	if !main.cert.found() && !t.IsSet("tls-cert") {
		main = site
	}
	t.setFrom("tls-cert", main.cert, text)
	t.setFrom("tls-key", main.key, text)
	if site.cert.value != main.cert.value {
		t.setFrom("https-cert", site.cert, text)
		t.setFrom("https-key", site.key, text)
	}
	t.versions(prefixes)
}

type pair struct{ cert, key entry }

// takePair takes the key from the certificate's file if it has none of its own, as Erlang does.
func (t *translation) takePair(prefix string) pair {
	if e := t.take(prefix + "password"); e.found() {
		t.note(e, "a key that is encrypted cannot be read; if this one is, decrypt it with openssl pkey")
	}
	cert := t.take(prefix + "certfile")
	return pair{cert, cmp.Or(t.take(prefix+"keyfile"), cert)}
}

// takeVerification returns the entry that has clients' certificates verified, if one does.
func (t *translation) takeVerification(prefix string) (required bool, from entry) {
	verify, fail := t.take(prefix+"verify"), t.take(prefix+"fail_if_no_peer_cert")
	if verify.found() && !verify.is("verify_peer") && !verify.is("verify_none") {
		t.refuse(verify, "its value must be verify_peer or verify_none")
	}
	if !verify.is("verify_peer") {
		if fail.is("true") {
			t.refuse(fail, "it needs "+prefix+"verify = verify_peer, or no certificate is asked for")
		}
		return false, entry{}
	}
	return t.flag(fail, true), verify
}

func (t *translation) clientCertificates() {
	required, verify := t.takeVerification("ssl_options.")
	authorities := t.take("ssl_options.cacertfile")
	switch {
	case !verify.found():
		if authorities.found() {
			t.note(authorities, "clients are not verified, and the chain that they are shown is that in the certificate's own file")
		}
		return
	case !authorities.found() && !t.IsSet("tls-client-ca"):
		t.refuse(verify, "it needs ssl_options.cacertfile")
	}
	t.setFrom("tls-client-ca", authorities, text)
	t.set("tls-client-optional", strconv.FormatBool(!required), verify)
	t.setFrom("tls-client-chain", t.take("ssl_options.depth"), func(value string) (string, error) {
		const ends = 2 // the client's own certificate and the authority's
		between, err := whole(value)
		return strconv.FormatUint(min(between, 255)+ends, 10), err
	})
}

// versions has one lowest version for all ports, so the strictest list holds.
func (t *translation) versions(prefixes []string) {
	var onlyNewest entry
	for _, prefix := range prefixes {
		all := t.takeUnder(prefix + "versions")
		has := func(version string) bool {
			return slices.ContainsFunc(all, func(e entry) bool { return e.is(version) })
		}
		switch {
		case len(all) == 0:
		case !has("tlsv1.2") && !has("tlsv1.3"):
			t.refuse(all[0], "the versions are tlsv1.2 and tlsv1.3, and the list has neither")
		case !has("tlsv1.2"):
			onlyNewest = all[0]
		case has("tlsv1") || has("tlsv1.1"):
			t.note(all[0], "no version below TLS 1.2 is served")
		}
	}
	if onlyNewest.found() {
		t.set("tls-min-version", "1.3", onlyNewest)
	}
}
