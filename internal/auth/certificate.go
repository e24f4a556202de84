package auth

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const oidCommonName = "2.5.4.3"

// attributeNames are RabbitMQ's. Any other attribute is written as its number,
// and so is the street, 2.5.4.9.
var attributeNames = map[string]string{
	oidCommonName: "CN", "2.5.4.4": "SN", "2.5.4.5": "SERIALNUMBER", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST",
	"2.5.4.10": "O", "2.5.4.11": "OU", "2.5.4.12": "TITLE", "2.5.4.42": "GIVENNAME", "2.5.4.43": "INITIALS",
	"2.5.4.44": "GENERATIONQUALIFIER", "2.5.4.65": "PSEUDONYM", "1.2.840.113549.1.9.1": "EMAILADDRESS",
	"0.9.2342.19200300.100.1.1": "UID", "0.9.2342.19200300.100.1.25": "DC",
}

// LoginByCertificate returns the user that a verified certificate names: by its
// subject, or else by its common name. The name is for the log.
func (us *Users) LoginByCertificate(certificate *x509.Certificate) (name string, u *User, err error) {
	subject := DistinguishedName(certificate.RawSubject)
	if u := us.Get(subject); u != nil {
		return subject, u, nil
	}
	var commonNames []string
	for _, a := range certificate.Subject.Names {
		if a.Type.String() == oidCommonName {
			commonNames = append(commonNames, fmt.Sprint(a.Value))
		}
	}
	// A common name must not pass for the subject of another certificate.
	name = strings.Join(commonNames, ",")
	if u := us.Get(name); u != nil && !strings.Contains(name, "=") {
		return name, u, nil
	}
	return subject, nil, errors.New("no user has the certificate's subject or common name")
}

// DistinguishedName writes a certificate's raw subject or issuer as RabbitMQ
// does, whose users are named so: every attribute, last first. pkix.Name sorts
// them by kind, and has other names for some.
func DistinguishedName(raw []byte) string {
	var sequence pkix.RDNSequence
	if _, err := asn1.Unmarshal(raw, &sequence); err != nil {
		return ""
	}
	var parts []string
	for _, set := range slices.Backward(sequence) {
		var attributes []string
		for _, a := range set {
			name, known := attributeNames[a.Type.String()]
			if !known {
				name = a.Type.String()
			}
			attributes = append(attributes, name+"="+escapeAttribute(fmt.Sprint(a.Value)))
		}
		parts = append(parts, strings.Join(attributes, "+"))
	}
	return strings.Join(parts, ",")
}

// escapeAttribute follows RFC 4514, and like RabbitMQ also escapes the tilde and
// every byte that is not printable ASCII.
func escapeAttribute(value string) string {
	var b strings.Builder
	for i, c := range []byte(value) {
		switch {
		case strings.IndexByte(`"+,;<>\`, c) >= 0, i == 0 && (c == ' ' || c == '#'), i == len(value)-1 && c == ' ':
			b.Write([]byte{'\\', c})
		case c < ' ' || c >= '~':
			fmt.Fprintf(&b, `\%02X`, c)
		default:
			b.WriteByte(c)
		}
	}
	return b.String()
}
