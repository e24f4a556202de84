package ctl

import (
	"fmt"
	"hash/fnv"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

var listCommands = []command{
	{synopsis: "list_queues [COLUMN...]", options: "online offline local", timeout: time.Minute, run: listing{
		banner: "Timeout: {timeout}.0 seconds ...\nListing queues for vhost {vhost} ...", path: "queues", inVHost: true, usual: "name messages",
		columns: append(plainColumns(`name durable auto_delete policy operator_policy exclusive_consumer_tag state type
			messages messages_ready messages_unacknowledged messages_ram messages_ready_ram messages_unacknowledged_ram messages_persistent
			message_bytes message_bytes_ready message_bytes_unacknowledged message_bytes_ram message_bytes_persistent
			head_message_timestamp consumers consumer_utilisation consumer_capacity memory members online exclusive`),
			column{name: "leader", from: "node"}, column{"pid", "name", asPID}, column{name: "arguments", convert: asTable},
			column{name: "effective_policy_definition", convert: asPairs(func(key string) string { return `<<"` + key + `">>` })}),
		adjust: func(c *call, queues []object) []object {
			if c.has("offline") && !c.has("online") {
				return nil // a queue is available for as long as the broker is
			}
			for _, q := range queues {
				if q["type"] != "classic" {
					delete(q, "exclusive")
				} else {
					q["members"] = []any{q["node"]}
				}
			}
			return queues
		},
		needs: "type,node",
	}.run},
	{synopsis: "list_exchanges [COLUMN...]", run: listing{
		banner: "Listing exchanges for vhost {vhost} ...", path: "exchanges", inVHost: true, usual: "name type",
		columns: append(plainColumns("name type durable auto_delete internal policy"), column{name: "arguments", convert: asTable}),
	}.run},
	{synopsis: "list_bindings [COLUMN...]", run: listing{
		banner: "Listing bindings for vhost {vhost}...", path: "bindings", inVHost: true,
		usual: "source_name source_kind destination_name destination_kind routing_key arguments",
		columns: []column{
			{name: "source_name", from: "source"}, {"source_kind", "source", func(*call, any) any { return "exchange" }},
			{name: "destination_name", from: "destination"}, {name: "destination_kind", from: "destination_type"},
			{name: "routing_key"}, {name: "arguments", convert: asTable},
		},
	}.run},
	{synopsis: "list_connections [COLUMN...]", run: listing{
		banner: "Listing connections ...", path: "connections", usual: "user peer_host peer_port state",
		columns: append(plainColumns(`name port peer_port ssl ssl_protocol ssl_key_exchange ssl_cipher ssl_hash
			peer_cert_subject peer_cert_issuer peer_cert_validity state channels auth_mechanism user vhost container_id
			timeout frame_max channel_max recv_oct recv_cnt send_oct send_cnt send_pend connected_at`),
			column{"pid", "name", asPID}, column{name: "host", convert: asAddress}, column{name: "peer_host", convert: asAddress},
			column{name: "protocol", convert: asProtocol}, column{name: "client_properties", convert: asTable}),
	}.run},
	{synopsis: "list_channels [COLUMN...]", run: listing{
		banner: "Listing channels ...", path: "channels", usual: "pid user consumer_count messages_unacknowledged",
		columns: append(plainColumns(`name number user vhost transactional confirm consumer_count prefetch_count
			messages_unacknowledged messages_uncommitted acks_uncommitted messages_unconfirmed`),
			column{"pid", "name", asPID}, column{"connection", "connection_details.name", asPID}),
	}.run},
	{synopsis: "list_consumers [COLUMN...]", run: listing{
		banner: "Listing consumers in vhost {vhost} ...", path: "consumers", inVHost: true,
		usual: "queue_name channel_pid consumer_tag ack_required prefetch_count active arguments",
		columns: append(plainColumns("consumer_tag ack_required prefetch_count active activity_status"),
			column{name: "queue_name", from: "queue.name"}, column{"channel_pid", "channel_details.name", asPID}, column{name: "arguments", convert: asTable}),
	}.run},
	{synopsis: "list_feature_flags [COLUMN...]", run: listing{
		banner: "Listing feature flags ...", path: "feature-flags", usual: "name state", columns: plainColumns("name state stability provided_by desc doc_url"),
	}.run},
}

// listing is a command whose arguments choose its columns.
type listing struct {
	banner, path string
	inVHost      bool
	// usual names the columns that are shown if none is asked for.
	usual   string
	columns []column
	// adjust, if set, is given the rows, which also have the members in needs.
	adjust func(*call, []object) []object
	needs  string
}

func (l listing) run(c *call) error {
	names := strings.FieldsFunc(strings.Join(c.args, ","), func(r rune) bool { return r == ',' || r == ' ' })
	if len(names) == 0 {
		names = strings.Fields(l.usual)
	}
	var chosen []column
	for _, name := range names {
		i := slices.IndexFunc(l.columns, func(col column) bool { return col.name == name })
		if i < 0 {
			return c.misuse("Info key(s) " + name + " are not supported")
		}
		chosen = append(chosen, l.columns[i])
	}
	c.banner(l.banner)
	path := l.path
	if l.inVHost {
		path = apiclient.Path(path, c.vhost())
	}
	members := strings.TrimSuffix(joinEach(chosen, ",", column.source)+","+l.needs, ",")
	var rows []object
	if err := ifMissing(c.api.Get(c.ctx, path+"?disable_stats=true&columns="+members, &rows), nil); err != nil {
		return err
	}
	if l.adjust != nil {
		rows = l.adjust(c, rows)
	}
	c.table(rows, chosen)
	return nil
}

// asPID makes a name into one word that looks like an Erlang process, for close_connection.
func asPID(_ *call, name any) any {
	h := fnv.New64a()
	_, _ = fmt.Fprint(h, name) // a hash takes everything
	return fmt.Sprintf("<settmq.1.%d.0>", h.Sum64())
}

// asPairs writes an object as a list of pairs.
func asPairs(key func(string) string) func(*call, any) any {
	return func(_ *call, value any) any {
		members, _ := value.(map[string]any)
		pairs := joinEach(slices.Sorted(maps.Keys(members)), ", ", func(name string) string { return "{" + key(name) + ", " + cellText(members[name]) + "}" })
		if len(members) == 0 {
			return term{"[]", []any{}}
		}
		return term{"[" + pairs + "]", members}
	}
}

// asAddress has the numbers of an address for JSON.
func asAddress(_ *call, value any) any {
	text := fmt.Sprint(value)
	address, err := netip.ParseAddr(text)
	if err != nil {
		return text
	}
	var numbers []int
	for i, b := range address.AsSlice() {
		if address.Is4() || i%2 == 0 {
			numbers = append(numbers, int(b))
		} else {
			numbers[i/2] = numbers[i/2]<<8 | int(b)
		}
	}
	return term{text, numbers}
}

// asProtocol makes "AMQP 0-9-1" {0,9,1}, and "MQTT 5-0" {'MQTT',{5,0}}.
func asProtocol(_ *call, value any) any {
	text := fmt.Sprint(value)
	at := strings.LastIndex(text, " ")
	if at < 0 {
		return text
	}
	name, version := text[:at], strings.NewReplacer("-", ",", ".", ",").Replace(text[at+1:])
	numbers, err := parseJSON("[" + version + "]")
	switch {
	case err != nil:
		return text
	case name == "AMQP":
		return term{"{" + version + "}", numbers}
	}
	return term{"{'" + name + "',{" + version + "}}", []any{name, numbers}}
}
