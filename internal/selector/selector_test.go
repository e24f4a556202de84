package selector

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
)

var noon = clock.Time(0).Add(1_700_000_060 * time.Second)

func messageWith(t testing.TB, p message.Properties) message.Message {
	t.Helper()
	m, err := message.New(message.Envelope{Exchange: "shop", RoutingKey: "eu.paid"}, p.Append(nil), []byte("body"))
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func sample(t testing.TB) message.Message {
	var headers field.Table
	for name, v := range map[string]field.Value{
		"colour": field.String("red"), "n": field.Int(7), "price": field.Float(2.5), "ok": field.Bool(true),
		"digits": field.String("7"), "quote": field.String("it's"), "x-region": field.String("eu"), "a[0]": field.Int(1),
		"größe": field.String("größer"), "bytes": field.Bytes([]byte{0xca, 0xfe}), "when": field.Timestamp(1_700_000_000),
		"list": field.Array(field.Int(1)), "void": field.Void(), "nan": field.Float(math.NaN()), "big": field.Int(math.MaxInt64),
		"least": field.Int(math.MinInt64), "lines": field.String("a\nb"), "sale": field.String("50%_off"), "JMSXAppID": field.String("header"),
	} {
		headers = headers.With(name, v)
	}
	headers = append(headers, field.Field{Name: "colour", Value: field.String("second")})
	return messageWith(t, message.Properties{
		Headers: message.Some(headers), DeliveryMode: message.Some(message.Persistent), MessageID: message.Some("m1"),
		CorrelationID: message.Some("c1"), Type: message.Some("paid"), Timestamp: message.Some[uint64](1_700_000_000),
		AppID: message.Some("till"), Expiration: message.Some("500"), ContentType: message.Some("text/plain"),
	})
}

// truthFor tells false from unknown, which Matches does not.
func truthFor(s *Selector, m message.Message) truth {
	e := evaluation{now: noon}
	e.fields.read(&s.layout, m, nil)
	return e.truth(s.root)
}

func checkTruths(t *testing.T, parse func(string) (*Selector, error), cases map[truth][]string) {
	t.Helper()
	m := sample(t)
	var candidate Candidate
	candidate.Reset(m, noon)
	for want, texts := range cases {
		for _, text := range texts {
			s, err := parse(text)
			if err != nil {
				t.Errorf("%s: %v", text, err)
			} else if got := truthFor(s, m); got != want || s.Matches(m, noon) != (want == yes) || candidate.Matches(s) != (want == yes) {
				names := []string{"false", "unknown", "true"}
				t.Errorf("%s is %s, want %s", text, names[got], names[want])
			}
		}
	}
}

func TestJMS(t *testing.T) {
	checkTruths(t, Parse, map[truth][]string{
		yes: {
			"TRUE", "ok", "ok = true", "ok <> FALSE", "colour = 'red'", `colour = "red"`, "colour != 'blue'", "colour > 'blue'",
			"quote = 'it''s'", "[x-region] = 'eu'", "[a[[0]]] = 1", "a.n = 7", "application_properties.n = 7", "größe LIKE 'gr__er'",
			"n = 7.0", "n = 7.", "n = 7L", "n = 0x7", "n + 1 = 010", "n = .7e1", "n = 70E-1", "price = 2.5f", "price = 2.5D",
			"n / 2 = 3.5", "n % 4 = 3", "-n % 4 = -3", "1 + 2 * 3 = n", "(1 + 2) * 3 = 9", "10 - 2 - 1 = n", "- -n = +7", "n * price = 17.5",
			"big + 1 > big", "big - 1 < big", "big = 9223372036854775807", "least = -9223372036854775808", "big * big > 8e37",
			"n BETWEEN 7 AND 8", "n not between 8 and 9", "n NOT BETWEEN missing AND 5", "n BETWEEN 1 AND 9 AND ok",
			"colour IN ('blue', 'red')", "colour NOT IN ('blue')", "n IN (1, 3 + 4)", "lines LIKE 'a_b'", "lines LIKE '%'",
			`sale LIKE '50\%\_%' ESCAPE '\'`, "colour NOT LIKE 'R%'", "missing IS NULL", "void IS NULL", "list IS NOT NULL", "Colour IS NULL",
			"missing = 1 OR ok", "NOT (missing = 1 AND FALSE)", "TRUE OR FALSE AND FALSE", "NOT n = 8", "nan <> nan", "(n = 7) = ok",
			"JMSMessageID = 'm1'", "JMSCorrelationID = 'c1'", "JMSType = 'paid'", "JMSPriority = 4", "JMSDeliveryMode = 'PERSISTENT'",
			"JMSTimestamp = 1700000000000", "JMSXAppID = 'header'", "p.app_id = 'till'", "properties.priority IS NULL", "h.priority = 4",
			"p.routing_key LIKE 'eu.%' AND p.exchange = 'shop'", "p.expiration = 500", "p.timestamp = 1700000000", "p.delivery_mode = 2",
			"UTC() - when = 60000", "p.creation_time = when", "p.subject IS NULL", "\tn\r\n=\f7 ",
		},
		no: {
			"FALSE", "colour = 'RED'", "colour = 'second'", "digits = 7", "digits <> 7", "digits > 1", "n = '7'", "ok > FALSE", "ok >= ok",
			"list = 1", "list = list", "nan = nan", "nan < 1", "missing = 1 AND FALSE", "n BETWEEN 8 AND 6", "colour NOT BETWEEN 1 AND 2",
			"n IN ('7')", "colour LIKE 're'", "colour LIKE 'red_'", "colour LIKE 're%ed'", "big = 9223372036854775806",
		},
		unknown: {
			"missing", "n", "missing = 1", "missing <> 1", "NOT missing = 1", "missing = missing", "missing + 1 > 0", "missing = 1 OR FALSE",
			"missing = 1 AND TRUE", "missing IN ('a')", "missing NOT IN ('a')", "missing LIKE '%'", "missing NOT LIKE 'a'", "n LIKE '7'",
			"missing BETWEEN 1 AND 2", "missing NOT BETWEEN 1 AND 2", "n / 0 = 1", "n / 0.0 = 1", "n % 0 = 1", "price % 2 = 0.5", "colour + 1 = 1",
		},
	})
}

func TestFilterFollowsRabbitMQ(t *testing.T) {
	checkTruths(t, ParseFilter, map[truth][]string{
		yes:     {"digits <> 7", "bytes = 0xCAFE", "n = 007", "JMSPriority IS NULL", "between IS NULL", "n NOT IN (missing)", "1 <> 'a'", "p.group_id = 'till'"},
		no:      {"digits = 7", "digits > 1", "1 = 'a'"},
		unknown: {"1 + 'a' = 1", "7"},
	})
}

func TestErlang(t *testing.T) {
	const n, colour, missing = `{'ident',<<"n">>}`, `{ident, <<"colour">>}`, `{'ident',<<"missing">>}`
	checkTruths(t, ParseErlang, map[truth][]string{
		yes: {
			`'true'.`, "true .\n", `{'and',{'=',` + colour + `,<<"red">>},{'>',` + n + `,2.5}}.`, `{'<',` + n + `,1.0E10}.`,
			`{'=',{'-',` + n + `},-7}.`, `{'=',{'/',` + n + `,2},3.5}.`, `{'<>',` + n + `,<<"7">>}.`, `{'is_null',` + missing + `}.`,
			`{'not_null',` + n + `}.`, `{'between',` + n + `,1,7}.`, `{'not_between',` + n + `,{range,8,9}}.`,
			`{'in',` + colour + `,[<<"a">>,<<"red">>]}.`, `{'not_in',` + colour + `,[]}.`, `{'like',` + colour + `,<<"r_%">>,'no_escape'}.`,
			`{'like',{'ident',<<"sale">>},<<"50\\%%">>,<<"\\">>}.`, `{'=',{'ident',<<"lines">>},<<"\x61\n\142">>}.`,
			`{'=',{'ident',<<"größe">>},<<"größer">>}.`, `{'<>',<<>>,<<"\"">>}.`, `{'is_null',{'ident',<<"JMSPriority">>}}.`,
		},
		no:      {`'false'.`, `{'not_like',` + colour + `,<<"%">>,no_escape}.`, `{'>',` + colour + `,1}.`},
		unknown: {`{'not',{'=',` + missing + `,1}}.`, `{'not_in',` + missing + `,[<<"a">>]}.`, `7.`},
	})
}

func TestFaultsHavePositions(t *testing.T) {
	type fault struct {
		text     string
		position int
		reason   string
	}
	check := func(parse func(string) (*Selector, error), faults []fault) {
		for _, f := range faults {
			s, err := parse(f.text)
			e, ok := errors.AsType[*Error](err)
			if s != nil || !ok || e.Position != f.position || !strings.Contains(e.Reason, f.reason) {
				t.Errorf("%.60s: got %v, want %q at %d", f.text, err, f.reason, f.position)
			}
		}
	}
	check(Parse, []fault{
		{"colour = ", 10, "expected a name or a value, and found the end"},
		{"größe == 1", 8, `found "="`},
		{"colour = 'red", 10, "never closed"},
		{"[x-a = 1", 1, "never closed"},
		{"(n = 1", 7, `expected ")"`},
		{"n = 1)", 6, "an operator or the end"},
		{"n = 1 = 2", 7, "an operator or the end"},
		{"n = 1 && ok", 7, `unexpected character "&"`},
		{"\ufeffn = 1", 1, `unexpected character "\ufeff"`},
		{"n = 12ab", 5, "not a number"},
		{"n = 99999999999999999999", 5, "fits 64 bits"},
		{"n = 1e999", 5, "fits 64 bits"},
		{"n = NULL", 5, "IS NULL"},
		{"n NOT 1", 7, "BETWEEN, IN or LIKE"},
		{"n IN ()", 7, "a name or a value"},
		{"n BETWEEN 1 OR 2", 13, `expected "AND"`},
		{"and = 1", 1, "a name or a value"},
		{"colour LIKE other", 13, "a string in quotes"},
		{"colour LIKE 'a' ESCAPE ''", 24, "one character"},
		{"colour LIKE 'a!' ESCAPE '!'", 13, "ends with its escape"},
		{"colour LIKE '%" + strings.Repeat("_", 65) + "%'", 13, "at most 64"},
		{"lower(colour) = 'a'", 1, "no function"},
		{"order.id = 1", 1, "square brackets"},
		{"p.nothing = 1", 1, "no field"},
		{"x-region = 'eu'", 2, "hyphen"},
		{"x-death IS NULL", 2, "hyphen"},
		{"content-type LIKE 'a%'", 8, "hyphen"},
		{"n + 1", 3, "expected a condition"},
		{"ok AND 'yes'", 8, "expected a condition"},
		{"n + 'a' = 1", 5, "expected a number"},
		{strings.Repeat("(", 5000), MaxDepth + 1, "nested"},
		{strings.Repeat("-", 5000), MaxDepth + 1, "nested"},
		{strings.Repeat("NOT ", 4000), 4*MaxDepth + 1, "nested"},
		{strings.Repeat("1+", 5000), 2*MaxDepth + 2, "nested"},
		{strings.Repeat(" ", MaxLength+1), MaxLength + 1, "the limit is"},
		{strings.Repeat("a LIKE '%b%' OR ", 65) + "ok", 64*16 + 8, "more than 64"},
	})
	check(ParseFilter, []fault{{" ", 2, "a name or a value"}, {"b = 0xABC", 5, "not a number"}})
	check(ParseErlang, []fault{
		{"", 1, "an Erlang term"},
		{"colour = 'red'", 8, `expected "."`},
		{"true", 5, `expected "."`},
		{"true. true.", 7, "the end"},
		{"{'xor',true,true}.", 1, "no operator"},
		{"{'not',true,true}.", 1, "2 operands"},
		{"{'not',maybe}.", 8, "expected a value"},
		{"{'ident',7}.", 10, "a binary"},
		{"{'in',1,2}.", 9, "a list"},
		{`{'ident',<<"a}.`, 12, "never closed"},
		{`<<"\x{100}">>.`, 4, "one byte"},
		{`{'like',<<"a">>,<<"a">>,<<"ab">>}.`, 25, "one character"},
		{strings.Repeat("{", 5000), MaxDepth + 1, "nested"},
	})
}

func TestNoSelectorMatchesAll(t *testing.T) {
	for _, v := range []field.Value{field.String(""), field.String(" \n"), field.Void()} {
		s, err := FromArguments(field.Table{{Name: Argument, Value: v}})
		if s != nil || err != nil || !s.Matches(sample(t), noon) {
			t.Errorf("%v gave %v, %v", v, s, err)
		}
	}
	if _, err := FromArguments(field.Table{{Name: Argument, Value: field.Int(1)}}); err == nil {
		t.Error("a number was taken for a selector")
	}
}

type subjects struct{}

func (subjects) Name() string { return "subjects" }

func (subjects) Read(_ message.Message, f *Fields) {
	f.SetProperty(Subject, Text("&co"))
	f.SetProperty(MessageID, Uint(math.MaxUint64))
	f.SetHeader([]byte("n"), Int(8))
}

func TestPropertyFilters(t *testing.T) {
	m := sample(t)
	var all []*Selector
	for _, c := range []struct {
		field     Field
		reference Value
		want      bool
	}{
		{HeaderField("colour"), Text("red"), true}, {HeaderField("colour"), Text("&p:re"), true}, {HeaderField("colour"), Text("&s:re"), false},
		{HeaderField("sale"), Text("&s:%_off"), true}, {HeaderField("colour"), Text("&p:r_"), false}, {HeaderField("n"), Float(8), true},
		{HeaderField("n"), Text("&p:"), false}, {HeaderField("a[0]"), Value{}, true}, {HeaderField("missing"), Value{}, false},
		{Subject.Field(), Text("&&co"), true}, {MessageID.Field(), Uint(math.MaxUint64), true}, {MessageID.Field(), Uint(math.MaxUint64 - 1), false},
	} {
		s, err := Filter(c.field, c.reference, true)
		if err != nil {
			t.Fatal(err)
		}
		again, err := ParseFilter(s.String())
		if err != nil {
			t.Fatalf("%s: %v", s, err)
		}
		if s.Reading(subjects{}).Matches(m, noon) != c.want || again.Reading(subjects{}).Matches(m, noon) != c.want {
			t.Errorf("%s is not %v", s, c.want)
		}
		if c.want {
			all = append(all, s, nil)
		}
	}
	s, err := All(all...)
	if err != nil || !s.Reading(subjects{}).Matches(m, noon) || s.Matches(m, noon) || s.Key() == s.Reading(subjects{}).Key() {
		t.Errorf("%s: %v", s, err)
	}
	if _, err := Filter(Subject.Field(), Text("&co"), true); err == nil {
		t.Error("an unknown modifier was accepted")
	}
}

func TestJudgingAllocatesNothing(t *testing.T) {
	m := sample(t)
	s, _ := Parse("colour IN ('a', 'red') AND n * 2 > price AND JMSType LIKE '%a_d%' AND list IS NOT NULL")
	var e evaluation // not from the pool, which drops things under the race detector
	allocations := testing.AllocsPerRun(100, func() {
		e.fields.read(&s.layout, m, nil)
		if e.truth(s.root) != yes {
			t.Fatal("no match")
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func BenchmarkJudge(b *testing.B) {
	m := messageWith(b, message.Properties{Headers: message.Some(field.Table{}.With("colour", field.String("red")).With("n", field.Int(7)))})
	s, _ := Parse("colour = 'red' AND n > 5")
	for b.Loop() {
		s.Matches(m, noon)
	}
}

// BenchmarkCostliest is a selector at the limit on searches, over ever longer headers.
func BenchmarkCostliest(b *testing.B) {
	for name, like := range map[string]string{"short": "%aaaaaaab%", "long": "%" + strings.Repeat("a", 200) + "b%", "wild": "%a_a_a_b%"} {
		for _, size := range []int{12_000, 120_000} {
			m := messageWith(b, message.Properties{Headers: message.Some(field.Table{}.With("h", field.String(strings.Repeat("a", size))))})
			s, _ := Parse(strings.Repeat("h LIKE '"+like+"' OR ", MaxSearches) + "FALSE")
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				for b.Loop() {
					s.Matches(m, noon)
				}
			})
		}
	}
}
