package config

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// shape is what one place in the file may hold. It both reads the value and describes it
// in the JSON Schema, so the two cannot drift apart.
type shape struct {
	read   func(node)
	schema func() schema
}

type schema = map[string]any

// then adds a step that runs if the value was read without a fault.
func (s shape) then(step func(node)) shape {
	return shape{func(n node) {
		before := len(n.reader.faults)
		if s.read(n); len(n.reader.faults) == before {
			step(n)
		}
	}, s.schema}
}

// check is then for a step that may fail.
func (s shape) check(step func() error) shape {
	return s.then(func(n node) {
		if err := step(); err != nil {
			n.fail("%v", err)
		}
	})
}

// with adds keywords to the shape's schema.
func (s shape) with(keywords schema) shape {
	return shape{s.read, func() schema {
		described := s.schema()
		maps.Copy(described, keywords)
		return described
	}}
}

// field is a key of an object.
type field struct {
	name, help string
	shape      shape
	required   bool
}

func optional(name string, s shape, help string) field { return field{name, help, s, false} }
func required(name string, s shape, help string) field { return field{name, help, s, true} }

var underscores = strings.NewReplacer("-", "_", " ", "_")

// plainWord forgives letter case, full-width letters, and a hyphen or space for an underscore.
func plainWord(word string) string { return underscores.Replace(folded(word)) }

// object is a mapping with fixed keys.
func object(fields ...field) shape {
	read := func(n node) {
		before, seen := len(n.reader.faults), map[string]int{}
		entries := n.entries(0)
		misspelt := len(n.reader.faults) > before
		for _, e := range entries {
			key := plainWord(e.key)
			i := slices.IndexFunc(fields, func(f field) bool { return f.name == key })
			if i < 0 {
				misspelt = true
				unknownKey(n, e, fields)
				continue
			}
			e.key = fields[i].name
			readOnce(n, e, seen, fields[i].shape)
		}
		for _, f := range fields {
			if f.required && seen[f.name] == 0 && !misspelt {
				n.fail("%s is missing; add it: %s", f.name, strings.ToLower(f.help[:1])+strings.TrimSuffix(f.help[1:], "."))
			}
		}
	}
	return shape{read, func() schema {
		properties, needed := schema{}, []string{}
		for _, f := range fields {
			properties[f.name] = f.shape.with(schema{"description": f.help}).schema()
			if f.required {
				needed = append(needed, f.name)
			}
		}
		described := schema{"type": "object", "properties": properties, "additionalProperties": false}
		if len(needed) > 0 {
			described["required"] = needed
		}
		return described
	}}
}

func readOnce(n node, e entry, seen map[string]int, s shape) {
	value, affordable := n.open(e)
	if line := seen[e.key]; line != 0 {
		value.fail("this key is also on line %d; keep one", line)
	} else if affordable {
		s.read(value)
	}
	seen[e.key] = e.line
}

func unknownKey(n node, e entry, fields []field) {
	var names []string
	for _, f := range fields {
		names = append(names, f.name)
	}
	name, mend := e.key, suggest(e.key, names)
	if colon := strings.IndexAny(name, ":：="); colon >= 0 {
		name, mend = name[:colon], "write an ASCII colon and a space after the key"
	} else if key := plainWord(name); slices.Contains([]string{"input", "output", "input_per_token", "output_per_token"}, key) && slices.Contains(names, "input_per_mtok") {
		mend = "a price needs its unit: write " + strings.TrimSuffix(key, "_per_token") + "_per_mtok, in dollars per million tokens"
	}
	if !harmless(name) {
		name = "…"
	}
	n.child(name, e.line, e.value).fail("unknown key; %s", mend)
}

// mapOf is a mapping whose keys the operator chooses. It is read in the file's order.
func mapOf(each func(name string) shape) shape {
	read := func(n node) {
		seen := map[string]int{}
		for _, e := range n.entries(0) {
			switch name, _, stuck := strings.Cut(e.key, ":"); {
			case e.key == "" || stuck && isNull(e.value):
				n.child(name, e.line, e.value).fail("write a name, a colon, a space and then the value")
			case curlyQuoted.MatchString(e.key):
				n.child(name, e.line, e.value).fail(straightenQuotes)
			default:
				readOnce(n, e, seen, each(e.key))
			}
		}
	}
	return shape{read, func() schema {
		return schema{"type": []string{"object", "null"}, "additionalProperties": each("").schema()}
	}}
}

// mapInto is mapOf for values that go into a Go map.
func mapInto[T any](into *map[string]T, each func(*T) shape) shape {
	return mapOf(func(name string) shape {
		var value T
		return each(&value).then(func(node) {
			if *into == nil {
				*into = map[string]T{}
			}
			(*into)[name] = value
		})
	})
}

// mistypedList matches what YAML reads as one value, though a list or a pattern was meant.
var mistypedList = regexp.MustCompile(`[,、，［］＊]|^-\S+ -\S`)

// list is a sequence, or one value that stands for a sequence of one.
func list[T any](into *[]T, each func(*T) shape) shape {
	read := func(n node) {
		*into = []T{}
		for _, item := range n.items() {
			if item.unquoted() && mistypedList.MatchString(item.Value) {
				item.fail("this would be read as one plain value; write a list such as [a, b], with ASCII punctuation, or quote the value")
				continue
			}
			var value T
			each(&value).read(item)
			*into = append(*into, value)
		}
	}
	return shape{read, func() schema {
		item := each(new(T)).schema()
		return schema{"anyOf": []schema{{"type": "array", "items": item}, item}}
	}}
}

// someOf is a list that may not be empty.
func someOf[T any](into *[]T, each func(*T) shape) shape {
	return list(into, each).with(schema{"minItems": 1}).then(func(n node) {
		if len(*into) == 0 {
			n.fail("the list is empty; add a value, or leave the key out")
		}
	})
}

// present sets a pointer only if the file has the key.
func present[T any](into **T, each func(*T) shape) shape {
	value := new(T)
	return each(value).then(func(node) { *into = value })
}
