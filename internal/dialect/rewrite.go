package dialect

import (
	"net/url"
	"strconv"
	"strings"

	"github.com/masu/masu/internal/dialect/wire"
)

// edits are the places in a request that masu may change.
type edits struct {
	caps         []CapField
	models       []wire.Span
	otherModel   bool
	usage        wire.Slot
	asksForUsage bool
}

var jsonTrue = []byte("true")

// Rewrite gives the path and the body to send, without copying the body. Each answer is limited to
// outputCap tokens, in a field that the upstream obeys; zero leaves the caller's fields alone.
func (r *Request) Rewrite(outputCap int64) (path string, body Body) {
	var space [4]wire.Edit
	var digits [20]byte
	changes, limit := space[:0], strconv.AppendInt(digits[:0], outputCap, 10)
	for _, field := range r.edits.caps {
		if outputCap > 0 && (field.limit <= 0 || field.limit > outputCap) {
			changes = append(changes, wire.Edit{Slot: field.Slot, Value: limit})
		}
	}
	if r.edits.asksForUsage {
		changes = append(changes, wire.Edit{Slot: r.edits.usage, Value: jsonTrue})
	}
	if r.edits.otherModel {
		for _, place := range r.edits.models {
			changes = append(changes, wire.Edit{Slot: wire.Slot{Span: place}, Value: r.modelInBody(place)})
		}
	}
	return r.Path(), wire.Apply(r.body, changes)
}

// modelInBody spells the model for a place in the body. Google repeats the path's model as "models/NAME".
func (r *Request) modelInBody(place wire.Span) []byte {
	const collection = "models/"
	if r.Route.PathModel.Len() > 0 && strings.HasPrefix(string(wire.Unquote(place.Of(r.body))), collection) {
		return wire.Quote(collection + r.Model)
	}
	return wire.Quote(r.Model)
}

// Path gives the escaped path to send the request to.
func (r *Request) Path() string {
	path, place := r.Route.Path, r.Route.PathModel
	if !r.edits.otherModel || place.Len() == 0 {
		return path
	}
	return path[:place.Start] + url.PathEscape(r.Model) + path[place.End:]
}
