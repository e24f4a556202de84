package management

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"

	"github.com/settmq/settmq/internal/amqp10/convert"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire10"
)

const bindingPrefix = "/bindings/"

func (s server) bind() error {
	var d session.BindingDefinition
	var exchange string
	err := s.read("binding", form{
		texts:     map[string]*string{"source": &d.Source, "destination_queue": &d.Destination, "destination_exchange": &exchange, "binding_key": &d.Key},
		arguments: &d.Arguments,
	})
	if _, d.ToExchange = s.body.Lookup("destination_exchange"); d.ToExchange {
		d.Destination = exchange
	}
	if err := cmp.Or(err, checkEnds(d)); err != nil {
		return err
	}
	return s.Bind(d)
}

func checkEnds(d session.BindingDefinition) error {
	if d.ToExchange && d.Destination == "" {
		return checkNotDefault(d.Destination)
	}
	return cmp.Or(checkNotDefault(d.Source), checkName(d.Source), checkName(d.Destination))
}

// bindingOf reads the names that a query and a binding's path have in common.
func bindingOf(v url.Values) (d session.BindingDefinition, ok bool) {
	d = session.BindingDefinition{Source: v.Get("src"), Destination: v.Get("dstq"), Key: v.Get("key"), ToExchange: v.Has("dste")}
	if d.ToExchange {
		d.Destination = v.Get("dste")
	}
	return d, v.Has("src") && v.Has("key") && v.Has("dstq") != v.Has("dste")
}

// argumentsID tells apart the bindings that differ only in their arguments.
func argumentsID(arguments field.Table) string {
	if len(arguments) == 0 {
		return ""
	}
	sum := sha256.Sum256([]byte(arguments.Canonical()))
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}

func (s server) unbind(id string) error {
	v := url.Values{}
	for part := range strings.SplitSeq(id, ";") {
		key, escaped, _ := strings.Cut(part, "=")
		if text, err := url.PathUnescape(escaped); err == nil {
			v.Set(key, text)
		}
	}
	d, ok := bindingOf(v)
	if !ok || !v.Has("args") {
		return refuse(http.StatusBadRequest, "bad binding path segment '%s'", id)
	}
	if err := checkEnds(d); err != nil {
		return err
	}
	if v.Get("args") == "" {
		return s.Unbind(d)
	}
	for _, like := range s.Nodes().BindingsLike(d) {
		if argumentsID(like.Arguments) == v.Get("args") {
			return s.Unbind(like)
		}
	}
	return nil
}

func (s server) listBindings(query string) (Response, error) {
	v, err := url.ParseQuery(query)
	d, ok := bindingOf(v)
	if err != nil || !ok {
		return Response{}, refuse(http.StatusBadRequest, "the query '%s' needs src, key, and either dstq or dste", query)
	}
	key, short := "destination_queue", "dstq"
	if d.ToExchange {
		key, short = "destination_exchange", "dste"
	}
	path := bindingPrefix + "src=" + convert.Escape(d.Source) + ";" + short + "=" + convert.Escape(d.Destination) + ";key=" + convert.Escape(d.Key)
	b, list := wire10.Start(nil)
	for _, like := range s.Nodes().BindingsLike(d) {
		var mark int
		b, mark = wire10.Start(b)
		b = appendText(appendText(appendText(b, "source", d.Source), key, d.Destination), "binding_key", d.Key)
		b = appendText(b, "location", path+";args="+argumentsID(like.Arguments))
		b = wire10.EndMap(convert.AppendMap(wire10.AppendString(b, "arguments"), like.Arguments), mark)
	}
	return Response{http.StatusOK, wire10.Encoded(wire10.EndList(b, list))}, nil
}
