package selector

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Field names a header or a property, for a selector that is built and not parsed.
type Field struct {
	node *node
	text string
}

// HeaderField names a header, which AMQP 1.0 calls an application property.
func HeaderField(name string) Field {
	return Field{header(name, 0), "[" + strings.NewReplacer("[", "[[", "]", "]]").Replace(name) + "]"}
}

// Field names the property.
func (p Property) Field() Field { return Field{property(p, 0), "properties." + propertyNames[p]} }

// Filter returns the condition that an entry of an AMQP 1.0 property filter puts on a
// field. With modifiers, which is for a reference of type string, "&p:" asks for a prefix,
// "&s:" for a suffix, and "&&" stands for "&". A NULL asks only that the field is there.
func Filter(f Field, reference Value, modifiers bool) (*Selector, error) {
	text := reference.text
	switch {
	case reference.kind == kindNull:
		return build(f.text+" IS NOT NULL", newNode(opNot, 0, newNode(opIsNull, 0, f.node)))
	case !modifiers || !strings.HasPrefix(text, "&"):
	case strings.HasPrefix(text, "&&"):
		reference = Text(text[1:])
	case strings.HasPrefix(text, "&p:") || strings.HasPrefix(text, "&s:"):
		return affix(f, text[3:], text[1] == 'p')
	default:
		return nil, fmt.Errorf("%s starts with &, but not with &p:, &s: or &&", shown(text))
	}
	return build(f.text+" = "+reference.String(), compare(built, "=", 0, f.node, literal(reference, 0)))
}

func affix(f Field, text string, prefix bool) (*Selector, error) {
	if !utf8.ValidString(text) {
		return nil, errors.New("a prefix or a suffix must be valid UTF-8")
	}
	n := newNode(opLike, 0, f.node)
	like := strings.NewReplacer(`\`, `\\`, "%", `\%`, "_", `\_`).Replace(text)
	if prefix {
		n.pattern, like = &pattern{first: []rune(text), open: true}, like+"%"
	} else {
		n.pattern, like = &pattern{last: []rune(text), open: true}, "%"+like
	}
	return build(f.text+" LIKE "+Text(like).String()+` ESCAPE '\'`, n)
}

// All returns the selector that matches what each of the given ones matches. It fails
// if together they are over a limit. Call Reading on the result, not on the parts.
func All(selectors ...*Selector) (*Selector, error) {
	var last *Selector
	var roots []*node
	var texts, keys []string
	for _, s := range selectors {
		if s != nil {
			last, roots = s, append(roots, s.root)
			texts, keys = append(texts, "("+s.text+")"), append(keys, strconv.Quote(s.key))
		}
	}
	if len(roots) < 2 {
		return last, nil
	}
	s, err := build(strings.Join(texts, " AND "), newNode(opAnd, 0, roots...))
	if err == nil {
		s.key = strings.Join(keys, "&") // the parts may be of several dialects
	}
	return s, err
}

func build(text string, root *node) (*Selector, error) {
	if len(text) > MaxLength {
		return nil, fmt.Errorf("the filters amount to %d bytes, and the limit is %d", len(text), MaxLength)
	}
	s, _, err := compile(built, text, root)
	if err != nil {
		return nil, err
	}
	return s, nil
}
