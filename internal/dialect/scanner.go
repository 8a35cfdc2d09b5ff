package dialect

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/masu/masu/internal/dialect/measure"
	"github.com/masu/masu/internal/dialect/wire"
)

const (
	maxAnswers   = 1024
	maxModelName = 256
	maxRefs      = 4096
	// shortText is the size below which a text is not worth counting properly.
	shortText = 32
	// summaryTokens is held for the summary that a compaction writes.
	summaryTokens = 16_384
)

var byteOrderMark = []byte("\uFEFF")

// Scanner is a request while its dialect reads it. Its methods read what the dialects have in common.
type Scanner struct {
	*wire.Scanner
	*Request
}

// Scan reads the body of a call to a metered route, in one pass. Every error is the caller's fault,
// and its text can be shown to them.
func (r Route) Scan(body []byte) (*Request, error) {
	return r.scan(bytes.TrimPrefix(body, byteOrderMark), "")
}

// WithModel gives the same request for another model, which its Rewrite then names.
func (r *Request) WithModel(model string) (*Request, error) {
	return r.Route.scan(r.body, model)
}

func (r Route) scan(body []byte, otherModel string) (*Request, error) {
	// One allocation serves the scanner, the request, and the lists of a usual call.
	space := &struct {
		Scanner
		request Request
		models  [1]wire.Span
		caps    [1]CapField
		texts   [2]wire.Span
	}{request: Request{Route: r, Model: otherModel, Stream: r.Streams, N: 1, MinCap: 1, body: body, passes: 1}}
	s, request := &space.Scanner, &space.request
	s.Scanner, s.Request = wire.Scan(body), request
	request.edits.models, request.edits.caps, request.input.texts = space.models[:0], space.caps[:0], space.texts[:0]
	request.input.text = int64(len(body))
	request.edits.otherModel = otherModel != ""
	if otherModel == "" {
		request.Model = r.Path[r.PathModel.Start:r.PathModel.End]
	}
	r.Dialect.Scan(s)
	err := s.Close()
	if s.Scanner = nil; err == nil {
		err = request.complete()
	}
	if err != nil {
		return nil, err
	}
	return request, nil
}

func (r *Request) complete() error {
	switch {
	case r.Model == "":
		return errors.New("the request names no model")
	case len(r.Model) > maxModelName:
		return fmt.Errorf("the model's name is longer than %d bytes", maxModelName)
	case r.N > 1 && r.Cap > math.MaxInt64/r.N:
		return errors.New("the output cap times the number of answers overflows")
	}
	if r.N > 0 && searchesByItself(r.Model) {
		r.Hosted(r.Model)
	}
	// Hosted tools make containers and files, and spoken answers are kept for the next turn.
	r.Stores = r.Stores || r.Unbounded != "" || r.Reach.OutputAudio
	r.family = familyOf(r.Model)
	if r.family.tokenizer == nil {
		r.input.growth += measure.NormalGrowth(r.body)
	}
	if r.thinks {
		r.MinCap = max(r.MinCap, r.family.leastThinking+1)
	}
	if r.HasCap {
		r.MinCap = min(r.MinCap, r.Cap)
	}
	return nil
}

// Body gives the body that was scanned.
func (r *Request) Body() []byte { return r.body }

// DropBody lets go of the body, so that an open stream does not keep it in memory.
// Only Meter and Charge can be used afterwards.
func (r *Request) DropBody() { r.body, r.input.texts = nil, nil }

// Hosted notes a tool or an option whose cost has no bound.
func (r *Request) Hosted(name string) {
	if r.Unbounded == "" {
		r.Unbounded = fmt.Sprintf("%.80s", name)
	}
}

// HostedIfPresent reads an option whose cost has no bound.
func (s *Scanner) HostedIfPresent(name string) {
	if s.Present() {
		s.Hosted(name)
	}
}

// ReadModel reads the model's name. A model in the path takes precedence.
func (s *Scanner) ReadModel() []byte {
	start := s.Offset()
	name := s.Word()
	s.edits.models = append(s.edits.models, wire.Span{Start: start, End: s.End()})
	if s.Model == "" {
		s.Model = string(name)
	}
	return name
}

// CapField is a place for an output cap.
type CapField struct {
	wire.Slot
	Name string
	Null bool

	key   wire.Span
	limit int64 // what the request has there; not positive if it limits nothing
}

// Renamed gives a field that takes this one's place under another name.
func (f CapField) Renamed(name string) CapField {
	place := wire.Span{Start: f.key.Start, End: f.End}
	return CapField{Slot: wire.Slot{Span: place, Before: `"` + name + `":`}, Name: name}
}

// ReadCap reads an output cap. Zero and null limit nothing.
func (s *Scanner) ReadCap(name string) CapField {
	field := CapField{Name: name, Null: s.Kind() == 'n', key: s.Key()}
	field.limit, field.Span = s.Int()
	if field.limit < 0 && (field.limit != -1 || !s.Route.Server.MinusOneIsNoCap) {
		s.Invalid("must not be negative")
	}
	if field.limit > 0 {
		// Where two fields disagree, the provider may obey the larger.
		s.Cap, s.HasCap = max(s.Cap, field.limit), true
	}
	return field
}

// UseCap has the cap written into a field, unless the field has a smaller one.
func (s *Scanner) UseCap(field CapField) { s.edits.caps = append(s.edits.caps, field) }

// RefuseBackground reads an option that lets the call run on after its reply.
func (s *Scanner) RefuseBackground() {
	if s.Present() {
		s.Refuse(ErrBackground)
	}
}

// AskForUsage names the place where true makes the stream end with a chunk that the caller does not expect.
func (s *Scanner) AskForUsage(slot wire.Slot) {
	s.edits.usage, s.edits.asksForUsage = slot, true
}

// ReadAnswers reads how many answers are wanted.
func (s *Scanner) ReadAnswers() {
	n, _ := s.Int()
	if n < 0 || n > maxAnswers {
		s.Invalid(fmt.Sprintf("must be from 1 to %d", maxAnswers))
	}
	s.N = max(s.N, n)
}

// ReadThinkingBudget reads a number of thinking tokens, which the cap must exceed.
func (s *Scanner) ReadThinkingBudget() {
	budget, _ := s.Int()
	s.MinCap = max(s.MinCap, min(budget, math.MaxInt32)+1)
}

// Thinks notes that thinking is asked for, and its budget left to the server.
func (s *Scanner) Thinks() { s.thinks = true }

// ReadUncappedOutput reads a value that may be billed as output beyond the cap.
func (s *Scanner) ReadUncappedOutput() { s.surplus += int64(s.Value().Len()) }

// Compacts notes that the provider may first summarise the input, in a pass of its own.
func (s *Scanner) Compacts() { s.passes, s.surplus = 2, summaryTokens }

// Hidden notes tokens that the provider adds to the prompt.
func (s *Scanner) Hidden(tokens int64) { s.input.hidden += tokens }

// ReadText reads a string that the model sees as it is.
func (s *Scanner) ReadText() {
	if kind, place := s.Kind(), s.Value(); kind == '"' && place.Len() >= shortText {
		s.input.texts = append(s.input.texts, place)
	}
}

// ReadSchema reads a JSON schema, whose references the provider may write out in full.
func (s *Scanner) ReadSchema() {
	growth, ok := measure.SchemaGrowth(s.Value().Of(s.body))
	s.input.growth += growth
	s.input.unseen = s.input.unseen || !ok
}

var cacheControlNames = wire.NamesOf("ttl")

// ReadCacheControl reads Anthropic's cache_control, which compatible servers also pass on.
func (s *Scanner) ReadCacheControl() {
	s.Reach.CacheWrite = s.Reach.CacheWrite || s.Kind() != 'n'
	for range s.Members(cacheControlNames) {
		if ttl := s.Word(); len(ttl) > 0 && string(ttl) != "5m" {
			s.Reach.CacheWrite1h = true
		}
	}
}

// Unseen notes input that is not in the request, and so may fill the context window.
func (s *Scanner) Unseen() { s.input.unseen = true }

// Cites notes that the provider gives a marker to each sentence of a document.
func (s *Scanner) Cites() { s.input.cited = true }

// Refer notes a stored object that the request uses. It tells whether the ID is not empty.
func (s *Scanner) Refer(kind RefKind, id []byte) bool {
	if len(s.Refs) == maxRefs {
		s.Refuse(fmt.Errorf("the request uses more than %d stored objects", maxRefs))
	} else if len(id) > 0 {
		s.Refs = append(s.Refs, Ref{kind, string(id)})
	}
	return len(id) > 0
}

var idNames = wire.NamesOf("id")

// ReadContext reads stored context, given as an ID or as an object with one. It tells whether there is any.
func (s *Scanner) ReadContext(kind RefKind) (found bool) {
	if s.Kind() != '{' {
		found = s.Refer(kind, s.Word())
	} else {
		for range s.Members(idNames) {
			found = s.Refer(kind, s.Word())
		}
	}
	s.input.unseen = s.input.unseen || found
	return found
}

// AddMedia notes an image, a document, a recording or a video. Its data is not counted as text.
func (s *Scanner) AddMedia(media Media) {
	s.input.text -= int64(media.Data.Len())
	s.input.media = append(s.input.media, media)
	s.Reach.InputImage = s.Reach.InputImage || media.Kind != AudioMedia
	s.Reach.InputAudio = s.Reach.InputAudio || media.Kind == AudioMedia || media.Kind == VideoMedia
	s.Reach.InputVideo = s.Reach.InputVideo || media.Kind == VideoMedia
}

// ReadData reads a string of base64 or a URL. It gives an empty place for any other value.
func (s *Scanner) ReadData() wire.Span {
	if kind, place := s.Kind(), s.Value(); kind == '"' {
		return place
	}
	return wire.Span{}
}

// ReadModalities reads the kinds of output that are wanted.
func (s *Scanner) ReadModalities() {
	s.Each(func() {
		// Google's APIs also take the number of a modality.
		modality := string(wire.Unquote(s.Value().Of(s.body)))
		if !strings.EqualFold(modality, "text") && !strings.EqualFold(modality, "image") {
			s.Reach.OutputAudio = true
		}
	})
}
