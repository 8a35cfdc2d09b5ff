package wire

import (
	"bytes"
	"slices"
)

// Body is a JSON document in pieces, most of which point into the request it was made from.
type Body [][]byte

// Slot is a place where a value can be written: the value replaces Span, between Before and After.
type Slot struct {
	Span
	Before, After string
}

// Insert gives a slot for a new member of the object that starts at offset.
// Before must start with the member's key.
func Insert(body []byte, offset int, before, after string) Slot {
	inside := min(offset+1, len(body))
	if !bytes.HasPrefix(bytes.TrimLeft(body[inside:], " \t\r\n"), []byte("}")) {
		after += ","
	}
	return Slot{Span{inside, inside}, before, after}
}

// Edit writes a value into a slot.
type Edit struct {
	Slot
	Value []byte
}

// Apply gives body with the edits, which must not overlap. It sorts them.
func Apply(body []byte, edits []Edit) Body {
	slices.SortStableFunc(edits, func(a, b Edit) int { return a.Start - b.Start })
	pieces, done := make(Body, 0, 2*len(edits)+1), 0
	for _, edit := range edits {
		if edit.Start > done {
			pieces = append(pieces, body[done:edit.Start])
		}
		text := make([]byte, 0, len(edit.Before)+len(edit.Value)+len(edit.After))
		pieces = append(pieces, append(append(append(text, edit.Before...), edit.Value...), edit.After...))
		done = edit.End
	}
	return append(pieces, body[done:])
}

// Pick gives a new object with the model, unless it is empty, and the named members of a scanned body.
func Pick(body []byte, model string, names *Names) Body {
	pieces, comma := Body{[]byte("{")}, ""
	if model != "" {
		pieces, comma = append(pieces, []byte(`"model":`), Quote(model)), ","
	}
	s := Scan(body)
	for name := range s.Members(names) {
		if s.Kind() != 'n' {
			pieces, comma = append(pieces, []byte(comma+`"`+name+`":`), s.Value().Of(body)), ","
		}
	}
	_ = s.Close() // The first scan found any fault.
	return append(pieces, []byte("}"))
}
