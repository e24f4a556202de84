package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

// env returns the variable that stands for a flag, followed by any others.
func env(flag string, others ...string) []string {
	return append([]string{"SETTMQ_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))}, others...)
}

func textFlag(category, name, value string, into *string, usage string, otherVariables ...string) cli.Flag {
	return &cli.StringFlag{Category: category, Name: name, EnvVars: env(name, otherVariables...), Value: value, Destination: into, Usage: usage}
}

func boolFlag(category, name string, into *bool, usage string) cli.Flag {
	return &cli.BoolFlag{Category: category, Name: name, EnvVars: env(name), Destination: into, Usage: usage, DisableDefaultText: true}
}

// listenerFlags returns the flags of a protocol that is off unless it is given an address:
// plain, over TLS, over WebSocket, and over both.
func listenerFlags(category, protocol string, plain, secure, web, secureWeb *string) []cli.Flag {
	name, listen := strings.ToLower(protocol), "listen for "+protocol
	return []cli.Flag{
		textFlag(category, name+"-addr", "", plain, listen+" on `HOST:PORT`"),
		textFlag(category, name+"s-addr", "", secure, listen+" over TLS on `HOST:PORT`"),
		textFlag(category, "web-"+name+"-addr", "", web, listen+" over WebSocket, at /ws, on `HOST:PORT`"),
		textFlag(category, "web-"+name+"s-addr", "", secureWeb, listen+" over WebSocket and TLS on `HOST:PORT`"),
	}
}

// switchFlag is a boolFlag that no variable can set.
func switchFlag(name, usage string) cli.Flag {
	return &cli.BoolFlag{Name: name, Usage: usage, DisableDefaultText: true}
}

func vhostFlag() cli.Flag { return textFlag("", "vhost", "/", nil, "act in the vhost `NAME`") }

// sizeFlag leaves into at 0 unless it is given, so the default is the broker's.
func sizeFlag(category, name, defaultText string, into *int64, usage string) cli.Flag {
	return &cli.GenericFlag{Category: category, Name: name, EnvVars: env(name), Value: (*size)(into), DefaultText: defaultText, Usage: usage}
}

// size is a number of bytes, written as 1048576, 1MiB or 1.5GB.
type size int64

func (s *size) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	switch {
	case strings.Contains(text, ","): // it would be dropped, which reads 1,5GB as 15GB
		return errors.New("a size has no comma; write it as in 1500MB or 1.5GB")
	case strings.HasSuffix(text, "%"), strings.Contains(text, ".") && strings.Trim(text, "0123456789. ") == "":
		return errors.New("a size is no share or fraction; write it with a unit, as in 512MiB or 1.5GB")
	case err != nil || n == 0 || n > math.MaxInt64:
		return errors.New("it must be a size above zero, such as 512MiB or 1.5GB")
	}
	*s = size(n)
	return nil
}

func (s *size) String() string { return humanize.IBytes(uint64(*s)) }

// peerList is the value of --peers: ID=HOST:PORT, separated by commas.
type peerList map[string]string

func (l *peerList) Set(text string) error {
	*l = peerList{}
	for peer := range strings.SplitSeq(text, ",") {
		peer = strings.TrimSpace(peer)
		if peer == "" {
			continue
		}
		name, address, ok := strings.Cut(peer, "=")
		if !ok {
			return fmt.Errorf("%q is not ID=HOST:PORT", peer)
		}
		if _, twice := (*l)[name]; twice {
			return fmt.Errorf("%q is listed twice", name)
		}
		(*l)[name] = address
	}
	return nil
}

func (*peerList) String() string { return "" }

// fieldsFlag is a flag that is repeated to fill a field table.
func fieldsFlag(name, usage string) cli.Flag {
	return &cli.GenericFlag{Name: name, Value: fieldList{}, Usage: usage + "; may be repeated"}
}

func (c *call) fields(flag string) apiclient.Object {
	return apiclient.Object(c.Generic(flag).(fieldList))
}

// fieldList takes NAME=VALUE. A value that is valid JSON has that type, and any
// other is a string. So is one with a number that would not come back as it is written.
type fieldList apiclient.Object

func (f fieldList) Set(text string) error {
	name, value, found := strings.Cut(text, "=")
	if !found || name == "" {
		return errors.New("write it as NAME=VALUE")
	}
	if _, given := f[name]; given {
		return fmt.Errorf("%q is given twice", name)
	}
	var typed any = value
	if json.Valid([]byte(value)) && keepsNumbers(value) {
		decoder := json.NewDecoder(strings.NewReader(value))
		decoder.UseNumber()
		if err := decoder.Decode(&typed); err != nil {
			return err
		}
	}
	f[name] = typed
	return nil
}

// keepsNumbers reports whether the numbers in valid JSON are all in the form that the broker
// shows. 1.10 and 12e345 are not, and are more likely a version and an id.
func keepsNumbers(text string) bool {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	for {
		token, err := decoder.Token()
		if err != nil {
			return true
		}
		n, isNumber := token.(json.Number)
		if !isNumber {
			continue
		}
		whole, _ := n.Int64()
		f, _ := n.Float64()
		fraction := strconv.FormatFloat(f, 'f', -1, 64)
		if !strings.Contains(fraction, ".") {
			fraction += ".0"
		}
		if string(n) != strconv.FormatInt(whole, 10) && string(n) != fraction {
			return false
		}
	}
}

func (fieldList) String() string { return "" }
