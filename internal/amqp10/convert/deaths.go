package convert

import (
	"strconv"
	"strings"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/wire10"
)

// appendDeaths appends the annotations of a dead letter.
func appendDeaths(b []byte, headers field.Table) []byte {
	for _, f := range headers {
		if isOfDeath(f.Name) && isText(f.Name) {
			b = appendValue(wire10.AppendSymbol(b, f.Name), f.Value)
		}
	}
	header, _ := headers.Get(headerDeath)
	deaths, _ := header.AsArray()
	b, mark := wire10.Start(wire10.AppendSymbol(b, annotationDeaths))
	for _, v := range deaths {
		death, _ := v.AsTable()
		b = appendDeath(b, death)
	}
	return wire10.EndArray(b, mark, wire10.Map)
}

// appendDeath gives the time of the first death as that of the last too, since x-death has
// no other.
func appendDeath(dst []byte, death field.Table) []byte {
	get := func(name string) field.Value {
		v, _ := death.Get(name)
		return v
	}
	text := func(v field.Value) string {
		s, _ := v.AsString()
		return strings.ToValidUTF8(s, "\uFFFD")
	}
	b, mark := wire10.Start(dst)
	if ttl, err := strconv.ParseUint(text(get("original-expiration")), 10, 32); err == nil {
		b = wire10.AppendUint(wire10.AppendSymbol(b, "ttl"), uint32(ttl))
	}
	count, _ := get("count").AsInt()
	seconds, _ := get("time").AsTimestamp()
	b = wire10.AppendString(wire10.AppendSymbol(b, "queue"), text(get("queue")))
	b = wire10.AppendSymbol(wire10.AppendSymbol(b, "reason"), text(get("reason")))
	b = wire10.AppendUlong(wire10.AppendSymbol(b, "count"), uint64(count))
	b = appendSeconds(wire10.AppendSymbol(b, "first-time"), seconds)
	b = appendSeconds(wire10.AppendSymbol(b, "last-time"), seconds)
	b = wire10.AppendString(wire10.AppendSymbol(b, "exchange"), text(get("exchange")))

	b, keysMark := wire10.Start(wire10.AppendSymbol(b, "routing-keys"))
	keys, _ := get("routing-keys").AsArray()
	for _, key := range keys {
		b = wire10.AppendString(b, text(key))
	}
	return wire10.EndMap(wire10.EndArray(b, keysMark, wire10.String), mark)
}
