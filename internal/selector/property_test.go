package selector

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"testing"
	"unicode/utf8"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
)

// expression is one expression in both languages, with its value, which is nil for NULL.
type expression[T any] struct {
	sql, term string
	value     *T
}

// generator writes expressions over the headers n0 to n2, some of which are missing.
type generator struct {
	*rand.Rand
	headers [3]*int
}

func both[T any](a, b expression[int], f func(a, b int) T) *T {
	if a.value == nil || b.value == nil {
		return nil
	}
	return new(f(*a.value, *b.value))
}

func (g *generator) number(depth int) expression[int] {
	switch i := g.IntN(3); {
	case depth > 0 && g.IntN(2) == 0:
		a, b, symbol := g.number(depth-1), g.number(depth-1), "+-*"[i:i+1]
		value := both(a, b, func(a, b int) int { return []int{a + b, a - b, a * b}[i] })
		return expression[int]{"(" + a.sql + " " + symbol + " " + b.sql + ")", "{'" + symbol + "'," + a.term + "," + b.term + "}", value}
	case g.IntN(2) == 0:
		return expression[int]{fmt.Sprint("n", i), fmt.Sprintf(`{'ident',<<"n%d">>}`, i), g.headers[i]}
	default:
		return expression[int]{fmt.Sprint(i - 1), fmt.Sprint(i - 1), new(i - 1)}
	}
}

func (g *generator) condition(depth int) expression[bool] {
	if depth == 0 {
		a, b, i := g.number(2), g.number(2), g.IntN(6)
		symbol := []string{"=", "<>", "<", "<=", ">", ">="}[i]
		value := both(a, b, func(a, b int) bool { return []bool{a == b, a != b, a < b, a <= b, a > b, a >= b}[i] })
		return expression[bool]{a.sql + " " + symbol + " " + b.sql, "{'" + symbol + "'," + a.term + "," + b.term + "}", value}
	}
	a, b := g.condition(depth-1), g.condition(g.IntN(depth))
	if g.IntN(4) == 0 {
		not := expression[bool]{sql: "NOT (" + a.sql + ")", term: "{'not'," + a.term + "}"}
		if a.value != nil {
			not.value = new(!*a.value)
		}
		return not
	}
	// One operand that has this value decides.
	word, decisive := "and", g.IntN(2) == 0
	if decisive {
		word = "or"
	}
	e := expression[bool]{sql: "(" + a.sql + " " + word + " " + b.sql + ")", term: "{'" + word + "'," + a.term + "," + b.term + "}"}
	switch {
	case (a.value != nil && *a.value == decisive) || (b.value != nil && *b.value == decisive):
		e.value = &decisive
	case a.value != nil && b.value != nil:
		e.value = new(!decisive)
	}
	return e
}

func TestAllLanguagesFollowThreeValuedLogic(t *testing.T) {
	for seed := range uint64(2000) {
		g := &generator{Rand: rand.New(rand.NewPCG(seed, 0))}
		var headers field.Table
		for i := range g.headers {
			if n := g.IntN(5) - 2; g.IntN(4) > 0 {
				g.headers[i], headers = &n, headers.With(fmt.Sprint("n", i), field.Int(int64(n)))
			}
		}
		m, e, want := messageWith(t, message.Properties{Headers: message.Some(headers)}), g.condition(g.IntN(4)), unknown
		if e.value != nil {
			want = truthOf(*e.value)
		}
		for _, language := range []struct {
			parse func(string) (*Selector, error)
			text  string
		}{{Parse, e.sql}, {ParseFilter, e.sql}, {ParseErlang, e.term + "."}} {
			s, err := language.parse(language.text)
			if err != nil || truthFor(s, m) != want {
				t.Fatalf("seed %d: %s is not %d for %v: %v", seed, language.text, want, headers, err)
			}
		}
	}
}

func TestIntegersAreExactWhileTheyFit(t *testing.T) {
	exact := func(v Value) *big.Int {
		n, _ := new(big.Int).SetString(v.String(), 10)
		return n
	}
	var values []Value
	for _, magnitude := range []uint64{0, 1, 2, 7, 1 << 32, 1<<53 + 1, math.MaxInt64, 1 << 63, math.MaxUint64} {
		values = append(values, Uint(magnitude), Uint(magnitude).negated())
	}
	operations := map[operator]func(z, x, y *big.Int) *big.Int{
		opAdd: (*big.Int).Add, opSubtract: (*big.Int).Sub, opMultiply: (*big.Int).Mul, opRemainder: (*big.Int).Rem,
	}
	for _, a := range values {
		for _, b := range values {
			if got, want := compareIntegers(a, b), exact(a).Cmp(exact(b)); got != want {
				t.Errorf("%v against %v is %d", a, b, got)
			}
			for op, operate := range operations {
				if op == opRemainder && b.bits == 0 {
					continue
				}
				got, want := calculate(op, a, b), operate(new(big.Int), exact(a), exact(b))
				near, _ := want.Float64()
				if fits := want.BitLen() <= 64; (fits && got.String() != want.String()) || (!fits && math.Abs(got.float()/near-1) > 1e-12) {
					t.Errorf("operator %d on %v and %v gives %v, want %v", op, a, b, got, want)
				}
			}
		}
	}
}

// checkParse holds any text to this: it is refused with a position that lies within it, or
// gives a selector whose work is bounded by its size and the message's.
func checkParse(t *testing.T, parse func(string) (*Selector, error), text string, m message.Message) {
	s, err := parse(text)
	if err != nil {
		if e, ok := errors.AsType[*Error](err); s != nil || !ok || e.Position < 1 || e.Position > utf8.RuneCountInString(text)+1 || len(e.Reason) > 400 {
			t.Fatalf("%q: %v", text, err)
		}
		return
	}
	matches, work := s.Judge(m, noon)
	if bound := s.Size() + int64(m.Size())*(headerWork+MaxSearches*searchWork); work > bound {
		t.Fatalf("%q takes %d work, and the bound is %d", text, work, bound)
	}
	if twice, err := All(s, s); err == nil && twice.Matches(m, noon) != matches {
		t.Fatalf("%q differs from its conjunction with itself", text)
	}
}

func FuzzSQL(f *testing.F) {
	for _, seed := range []string{
		"colour = 'it''s' AND NOT (n BETWEEN 1.5e3 AND 0x1F OR [x-a]]] IS NOT NULL)", `sale NOT LIKE '%0\%_%' ESCAPE '\'`,
		`-n % 3L * +price / 2f - UTC() != h.priority`, `JMSType NOT IN ("a", p.subject, TRUE)`, "größe <= a.bytes",
	} {
		f.Add(seed)
	}
	m := sample(f)
	f.Fuzz(func(t *testing.T, text string) {
		checkParse(t, Parse, text, m)
		checkParse(t, ParseFilter, text, m)
	})
}

func FuzzErlang(f *testing.F) {
	for _, seed := range []string{
		`{'and',{'=',{'ident',<<"colour">>},<<"r\x65\144\"">>},{'>',{'-',{ident,<<"n">>}},-2.5E1}}.`,
		`{not_like,{ident,<<"sale">>},<<"%!%_">>,<<"!">>}.`, `{'or',{'not_in',1,[+1,<<>>]},{between,2,{range,1,'true'}}} .`,
	} {
		f.Add(seed)
	}
	m := sample(f)
	f.Fuzz(func(t *testing.T, text string) { checkParse(t, ParseErlang, text, m) })
}
