package measure

import (
	"bytes"
	"net/url"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	maxSchemaSize  = 1 << 20
	maxSchemaDepth = 512
	// maxGrowth is more than any context window holds.
	maxGrowth = 1 << 24
)

// SchemaGrowth gives the bytes that a JSON schema gains if each reference is replaced by its target,
// stopping where it recurs. It gives false if the schema is too large or too tangled to follow.
func SchemaGrowth(schema []byte) (growth int64, ok bool) {
	// The key is "$ref", or Google's "ref", and might be written with escapes.
	if !bytes.Contains(schema, []byte(`ref"`)) && !bytes.Contains(schema, []byte(`\u00`)) {
		return 0, true
	}
	e := expansion{sizes: map[string]int64{"#": 0}, steps: 2 * len(schema), whole: int64(len(schema)) + NormalGrowth(schema)}
	if len(schema) > maxSchemaSize || json.Unmarshal(schema, &e.root, jsontext.AllowInvalidUTF8(true)) != nil {
		return 0, false
	}
	_, growth = e.size(e.root, 0)
	if e.steps < 0 || growth >= maxGrowth {
		return 0, false
	}
	return growth, true
}

type expansion struct {
	root  any
	whole int64
	sizes map[string]int64 // of each reference's target in full; zero while it is being worked out
	steps int              // how many more values may be visited
}

// size gives the bytes of a value as it stands, and those that its references add.
func (e *expansion) size(value any, depth int) (own, growth int64) {
	if e.steps--; e.steps < 0 || depth > maxSchemaDepth {
		e.steps = -1
		return 0, 0
	}
	add := func(child any) {
		childOwn, childGrowth := e.size(child, depth+1)
		own, growth = own+childOwn+1, min(growth+childGrowth, maxGrowth)
	}
	switch value := value.(type) {
	case string:
		own = textSize(value)
	case []any:
		for _, element := range value {
			add(element)
		}
	case map[string]any:
		for key, member := range value {
			own += textSize(key) + int64(len(`"":`))
			add(member)
			if ref, ok := member.(string); ok && (key == "$ref" || key == "ref") {
				growth += e.target(ref, depth+1)
			}
		}
	default:
		own = int64(len("-1.2345678901234567e+308"))
	}
	return own + int64(len(`{}`)), growth
}

func textSize(text string) int64 { return int64(len(text)) + NormalGrowth([]byte(text)) }

func (e *expansion) target(ref string, depth int) int64 {
	size, known := e.sizes[ref]
	if !known {
		e.sizes[ref] = 0
		size = e.whole // A target that cannot be found is at most the whole schema.
		if value := e.resolve(ref); value != nil {
			own, growth := e.size(value, depth)
			size = own + growth
		}
		e.sizes[ref] = size
	}
	return size
}

func (e *expansion) resolve(ref string) any {
	pointer, err := url.PathUnescape(ref[strings.IndexByte(ref, '#')+1:])
	if err != nil || !strings.HasPrefix(pointer, "/") {
		return nil
	}
	value := e.root
	for key := range jsontext.Pointer(pointer).Tokens() {
		switch parent := value.(type) {
		case map[string]any:
			value = parent[key]
		case []any:
			index, err := strconv.Atoi(key)
			if err != nil || index < 0 || index >= len(parent) {
				return nil
			}
			value = parent[index]
		default:
			return nil
		}
	}
	return value
}
