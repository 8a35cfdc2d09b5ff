package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v4"

	"github.com/masu/masu/internal/identity"
)

// fault is one thing wrong with the file.
type fault struct {
	line    int
	path    []string
	problem string
}

const (
	maxFaults = 20
	// maxVisits keeps aliases from making a small file slow to read.
	maxVisits   = 1_000_000
	maxMerges   = 16
	pathDivider = "\x00"
)

// reader is the state of one reading of a file.
type reader struct {
	name, folder string
	lookupEnv    func(string) (string, bool)
	// lines has the line of every key that has been read, by path.
	lines  map[string]int
	faults []fault
	visits int
}

// failAt reports a fault at the deepest part of the path that the file has.
func (r *reader) failAt(path []string, problem string) {
	line := 1
	for depth := range path {
		line = max(r.lines[strings.Join(path[:depth+1], pathDivider)], line)
	}
	r.faults = append(r.faults, fault{line, path, problem})
}

func (r *reader) err() error {
	slices.SortStableFunc(r.faults, func(a, b fault) int { return a.line - b.line })
	var all []error
	for _, f := range r.faults[:min(len(r.faults), maxFaults)] {
		where := fmt.Sprintf("%s, line %d", r.name, f.line)
		if len(f.path) > 0 {
			where += ": " + strings.Join(f.path, ".")
		}
		all = append(all, fmt.Errorf("%s: %s", where, f.problem))
	}
	return errors.Join(all...)
}

// node is a value of the file, and the way to it.
type node struct {
	*yaml.Node
	reader *reader
	path   []string
	line   int
}

func (n node) fail(format string, args ...any) {
	n.reader.faults = append(n.reader.faults, fault{n.line, n.path, fmt.Sprintf(format, args...)})
}

func (n node) child(name string, line int, value *yaml.Node) node {
	if value.Kind == yaml.AliasNode {
		value = value.Alias
	}
	c := node{value, n.reader, n.path, line}
	if name != "" {
		c.path = append(slices.Clip(n.path), name)
	}
	return c
}

// affordable counts the node's contents against maxVisits.
func (n node) affordable() bool {
	within := n.reader.visits <= maxVisits
	n.reader.visits += len(n.Content) + len(n.Value)/16 + 1
	if within && n.reader.visits > maxVisits {
		n.fail("aliases make the file too large")
	}
	return n.reader.visits <= maxVisits
}

// items gives a list's values. A lone value is a list of one.
func (n node) items() (items []node) {
	switch {
	case isNull(n.Node) || !n.affordable():
		return nil
	case n.Kind != yaml.SequenceNode:
		return []node{n}
	}
	for _, item := range n.Content {
		items = append(items, n.child("", item.Line, item))
	}
	return items
}

// entry is a key of a mapping, with its value.
type entry struct {
	key   string
	line  int
	value *yaml.Node
}

var digitGroup = regexp.MustCompile(`^\d[\d.]*$`)

// entries gives a mapping's keys in order, followed by those that it merges with << and does not set itself.
func (n node) entries(depth int) (entries []entry) {
	switch {
	case isNull(n.Node) || !n.affordable():
		return nil
	case n.Kind != yaml.MappingNode:
		mend := "write it as {key: value}, or indent its keys on the lines below"
		if n.Kind == yaml.SequenceNode {
			mend = "remove the - or the [ ]"
		} else if strings.ContainsAny(n.Value, "：｛") {
			mend = likelyMend(n.Value)
		}
		n.fail("this must be keys with values; %s", mend)
		return nil
	case depth > maxMerges:
		n.fail("<< is nested more than %d deep", maxMerges)
		return nil
	}
	var merged []entry
	for pair := range slices.Chunk(n.Content, 2) {
		key, last := n.child("", 0, pair[0]), len(entries)-1
		switch {
		case key.Kind != yaml.ScalarNode:
			n.child("", pair[0].Line, pair[0]).fail("a key must be a plain name; check the brackets")
		case key.ShortTag() == "!!merge":
			for _, source := range n.child("", key.Line, pair[1]).items() {
				merged = append(merged, source.entries(depth+1)...)
			}
		case n.Style&yaml.FlowStyle != 0 && last >= 0 && isNull(pair[1]) && digitGroup.MatchString(key.Value) && len(entries[last].value.Value) < maxNumberText:
			// YAML reads {requests: 1,000} as 1 and a key named 000.
			joined := *entries[last].value
			joined.Value += "," + key.Value
			entries[last].value = &joined
		default:
			entries = append(entries, entry{strings.TrimSpace(restoreBraces.Replace(key.Value)), key.Line, pair[1]})
		}
	}
	taken := map[string]bool{}
	for _, e := range entries {
		taken[e.key] = true
	}
	for _, e := range merged {
		if !taken[e.key] {
			entries, taken[e.key] = append(entries, e), true
		}
	}
	return entries
}

// open gives the value of one of the node's keys, and whether it may be read.
func (n node) open(e entry) (node, bool) {
	c := n.child(e.key, e.line, e.value)
	n.reader.lines[strings.Join(c.path, pathDivider)] = e.line
	return c, c.affordable()
}

var (
	reference    = regexp.MustCompile(`\$?\$\{(?:(\w+)(:-[^{}]*)?\})?`)
	bareVariable = regexp.MustCompile(`^(\$[A-Z][A-Z0-9_]*|%[A-Z][A-Z0-9_]*%)($|[/\\])`)
	// curlyQuoted matches text in quotes that YAML would keep as part of it.
	curlyQuoted = regexp.MustCompile(`^[“”‘’＂＇].*[“”‘’＂＇]$`)
)

// unquoted reports whether the node is a single value that was typed with no quotes.
func (n node) unquoted() bool { return n.Kind == yaml.ScalarNode && n.Style == 0 }

// text gives a single value, with ${NAME} and ${NAME:-default} replaced. $${ stands for ${.
func (n node) text() (text string, err error) {
	if isNull(n.Node) {
		return "", errors.New("the value is missing; give one, or leave the key out")
	}
	if n.Kind != yaml.ScalarNode {
		return "", errors.New("this must be a single value; quote it if it has brackets or a colon")
	}
	if n.unquoted() && curlyQuoted.MatchString(n.Value) {
		return "", errors.New(straightenQuotes)
	}
	text = reference.ReplaceAllStringFunc(restoreBraces.Replace(n.Value), func(match string) string {
		parts := reference.FindStringSubmatch(match)
		name, fallback := parts[1], parts[2]
		if strings.HasPrefix(match, "$$") {
			return match[1:]
		}
		value, isSet := n.reader.lookupEnv(name)
		switch value = strings.TrimSpace(value); {
		case name == "":
			err = errors.New("a ${ does not begin a reference such as ${NAME}; write $${ to mean it literally")
		case value != "":
			return value
		case fallback != "":
			return fallback[len(":-"):]
		case isSet:
			err = fmt.Errorf("the environment variable %s is empty; give it a value", name)
		default:
			err = fmt.Errorf("the environment variable %s is not set; set it, or write the value here", name)
		}
		return ""
	})
	if text = strings.TrimSpace(text); bareVariable.MatchString(text) {
		return "", errors.New("to read an environment variable, write its name as ${NAME}")
	}
	return text, err
}

// quote is how an error refers to a value. Whatever might be a secret in the wrong place is not shown.
func quote(typed string) string {
	if typed = restoreBraces.Replace(typed); harmless(typed) {
		return fmt.Sprintf("%q", typed)
	}
	return "the value"
}

var wordsOnly = regexp.MustCompile(`^(\$\{\w+\}|[A-Za-z][a-z]*([_/ -][A-Za-z][a-z]*){0,3})$`)

func harmless(text string) bool {
	return len(text) < identity.MinKeyLength && !strings.Contains(text, "@") || len(text) <= 40 && wordsOnly.MatchString(text)
}

// suggest offers the choice nearest to a misspelt word, or else all of them.
func suggest(word string, choices []string) string {
	word = strings.ToLower(word[:min(len(word), 64)])
	best, least := "", len(word)/3+2
	for _, choice := range choices {
		lower := strings.ToLower(choice)
		distance := levenshtein.ComputeDistance(word, lower)
		if len(word) > 2 && (strings.HasPrefix(lower, word) || strings.HasPrefix(word, lower)) {
			distance = min(distance, 2)
		}
		if distance < least {
			best, least = choice, distance
		}
	}
	if best != "" {
		return fmt.Sprintf("did you mean %s?", best)
	}
	return "use one of " + strings.Join(choices, ", ")
}
