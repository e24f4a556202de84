package auth

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"strconv"
	"strings"
	"testing"

	"github.com/settmq/settmq/persistence"
)

// certificateOf takes attributes such as 2.5.4.3=app, in the certificate's order.
// One that starts with + joins the one before.
func certificateOf(t *testing.T, attributes ...string) *x509.Certificate {
	var sequence pkix.RDNSequence
	for _, attribute := range attributes {
		attribute, joined := strings.CutPrefix(attribute, "+")
		numbers, value, _ := strings.Cut(attribute, "=")
		a := pkix.AttributeTypeAndValue{Value: value}
		for number := range strings.SplitSeq(numbers, ".") {
			n, _ := strconv.Atoi(number)
			a.Type = append(a.Type, n)
		}
		if !joined {
			sequence = append(sequence, nil)
		}
		sequence[len(sequence)-1] = append(sequence[len(sequence)-1], a)
	}
	raw, err := asn1.Marshal(sequence)
	if err != nil {
		t.Fatal(err)
	}
	c := &x509.Certificate{RawSubject: raw}
	c.Subject.FillFromRDNSequence(&sequence)
	return c
}

const cn, org, unit, dc, uid = "2.5.4.3=", "2.5.4.10=", "2.5.4.11=", "0.9.2342.19200300.100.1.25=", "0.9.2342.19200300.100.1.1="

// The names are what RabbitMQ 4.2.5 makes of these subjects.
func TestSubjectsAreWrittenAsByRabbitMQ(t *testing.T) {
	for want, attributes := range map[string][]string{
		"O=Shop,CN=app":            {cn + "app", org + "Shop"},
		"OU=x+CN=app+UID=7,O=Shop": {org + "Shop", cn + "app", "+" + uid + "7", "+" + unit + "x"},
		"EMAILADDRESS=app@example.com,CN=app,OU=b,OU=a,DC=example,DC=com": {
			dc + "com", dc + "example", unit + "a", unit + "b", cn + "app", "1.2.840.113549.1.9.1=app@example.com",
		},
		`UID=u1,CN=\#a\7E \"b\"\;\<c\>=\\d\ ,O=M\C3\BCller\, S\C3\B6hne \+ Co,2.5.4.17=80331,2.5.4.9=Weg 1,L=M\C3\BCnchen,ST=Bayern,C=DE`: {
			"2.5.4.6=DE", "2.5.4.8=Bayern", "2.5.4.7=München", "2.5.4.9=Weg 1", "2.5.4.17=80331", org + "Müller, Söhne + Co", cn + `#a~ "b";<c>=\d `, uid + "u1",
		},
		"2.5.4.46=d,PSEUDONYM=p,SERIALNUMBER=12,TITLE=t,GENERATIONQUALIFIER=q,INITIALS=i,GIVENNAME=g,SN=s": {
			"2.5.4.4=s", "2.5.4.42=g", "2.5.4.43=i", "2.5.4.44=q", "2.5.4.12=t", "2.5.4.5=12", "2.5.4.65=p", "2.5.4.46=d",
		},
	} {
		if got := DistinguishedName(certificateOf(t, attributes...).RawSubject); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestACertificateNamesOneUser(t *testing.T) {
	users, _ := loadUsers(t, persistence.NewMemory())
	for _, name := range []string{"CN=app,O=Shop", "app", "a,b", "b"} {
		if err := users.Put(map[string]*User{name: {Name: name}}); err != nil {
			t.Fatal(err)
		}
	}
	for want, attributes := range map[string][]string{
		"CN=app,O=Shop": {org + "Shop", cn + "app"},
		"app":           {cn + "app", org + "Shop"},
		"a,b":           {cn + "a", cn + "b"},
		"":              {org + "Other", cn + "CN=app,O=Shop"},
	} {
		name, u, err := users.LoginByCertificate(certificateOf(t, attributes...))
		if (err != nil) != (want == "") || err == nil && u.Name != want {
			t.Errorf("%q: got %s and error %v, want %q", attributes, name, err, want)
		}
	}
}

func FuzzDistinguishedName(f *testing.F) {
	f.Add("a, b+c")
	f.Fuzz(func(t *testing.T, value string) {
		raw, err := asn1.Marshal(pkix.Name{CommonName: "x" + value}.ToRDNSequence())
		if err != nil {
			return
		}
		// No value can end its attribute and start another.
		bare := strings.NewReplacer(`\\`, "", `\,`, "", `\+`, "").Replace(DistinguishedName(raw))
		if strings.ContainsAny(bare, ",+\n") {
			t.Errorf("%q is written as %s", value, DistinguishedName(raw))
		}
	})
}
