package dialect

import (
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/masu/masu/internal/dialect/measure"
	"github.com/masu/masu/internal/dialect/wire"
)

const (
	// cheapAllowance covers, without looking closer, what providers add to a prompt.
	cheapAllowance = 2048
	// bytesPerToken is usual for English and close for Japanese. It serves estimates, never bounds.
	bytesPerToken = 4
	// usualMedia is the estimate for one image or file.
	usualMedia = 1000
	// maxTokenized bounds the time that one request spends in the tokenizer. The rest counts as bytes.
	maxTokenized = 4 << 20
	// longPrompt is the size from which a token for each byte could refuse a call that has ample money.
	longPrompt = 128 << 10
	// citedGrowth leaves room for a marker of 14 tokens on a sentence of two bytes, and for the prompt about them.
	citedGrowth = 8
	// maxOpened bounds the number of files that one request has opened.
	maxOpened = 256
)

// MediaKind is a kind of input that is not text.
type MediaKind uint8

// The kinds of media.
const (
	ImageMedia MediaKind = iota
	DocumentMedia
	AudioMedia
	VideoMedia
)

// Media is one input that is not text.
type Media struct {
	Kind MediaKind
	// Data is the JSON string with its base64 or its URL, and ID the one that names a stored file.
	Data, ID wire.Span

	tokens int64 // zero until it has been measured
}

// input is what is known of a request's input.
type input struct {
	text   int64       // bytes of the body that are not media
	growth int64       // bytes that are gained when schemas are written out and text is normalised
	hidden int64       // tokens that the provider adds for the features in use
	texts  []wire.Span // the strings that the model sees as they are
	media  []Media
	cited  bool // the provider adds a marker to each sentence of a document
	unseen bool // some input is neither in the request nor a known kind of media

	step    tightening
	saved   int64 // how many fewer tokens than bytes the texts are known to have
	counted int64 // the provider's count of the whole input; zero if there is none
	// uncountable is set if the provider has no counting route for this request.
	uncountable bool
}

// tightening is how far a request has been examined.
type tightening uint8

const (
	scanned tightening = iota
	measured
	counted
	exhausted
)

// inputBound gives the most input tokens that one pass can have.
func (r *Request) inputBound(window int64) int64 {
	in := &r.input
	if in.counted > 0 {
		return in.counted
	}
	allowance := r.family.template + in.hidden
	if in.step == scanned {
		allowance = max(allowance, cheapAllowance)
	}
	tokens, unknown := in.text+in.growth-in.saved+allowance, int64(0)
	for _, media := range in.media {
		switch {
		case media.tokens > 0:
			tokens += media.tokens
		case media.Kind == ImageMedia:
			tokens += r.family.image
		default:
			unknown++
		}
	}
	if in.cited && in.step == exhausted && in.uncountable {
		tokens *= citedGrowth
	} else if in.cited {
		unknown++
	}
	if in.unseen {
		unknown++
	}
	switch {
	case r.N == 0: // Each input of an embedding call has a window of its own.
		return tokens + unknown*window
	case in.step == exhausted && tokens > window:
		// Accounts can have a wider window than the catalogue says, so this comes last.
		return window
	case unknown > 0:
		return max(tokens, window)
	}
	return tokens
}

// inputEstimate gives the likely number of input tokens.
func (r *Request) inputEstimate() int64 {
	if r.input.counted > 0 {
		return r.input.counted
	}
	return 1 + r.input.text/bytesPerToken + usualMedia*int64(len(r.input.media))
}

// Counter posts a body to a path of the upstream, with the headers and the query of the call itself
// (less Gemini's alt), and gives the status and the body of the reply.
type Counter func(path string, body Body) (status int, reply []byte, err error)

// CountCall is a call to a provider's free counting route.
type CountCall struct {
	Path string
	Body Body
	// Partial is set if the call counts only the request's Texts and its documents.
	Partial bool
}

// Tighten takes the next step toward a smaller input bound, and tells whether there was one left.
// Steps cost time, so it is for calls that do not fit: first a tokenizer and the headers of files,
// then the provider's counting route, then the letters of long texts, the pages of PDFs and the context
// window. Count may be nil.
func (r *Request) Tighten(count Counter) bool {
	in := &r.input
	switch {
	case in.step == scanned:
		in.step = measured
		r.measureTexts()
		r.measureMedia()
	case in.step == measured && r.askProvider(count):
		in.step = counted
	case in.step == exhausted || in.counted > 0:
		return false
	default:
		in.step = exhausted
		if in.uncountable {
			r.measureLongTexts()
			r.measureDocuments()
		}
	}
	return true
}

func (r *Request) measureTexts() {
	budget := maxTokenized
	for _, place := range r.input.texts {
		text := wire.Unquote(place.Of(r.body))
		tokens := int64(len(text))
		if tokenizer := r.family.tokenizer; tokenizer != nil {
			head := text[:min(len(text), budget)]
			budget -= len(head)
			tokens += tokenizer.Count(head) - int64(len(head))
		}
		// The quotes stay in the bound, for what separates one text from the next.
		r.input.saved += max(int64(place.Len()-len(`""`))-tokens, 0)
	}
}

// measureLongTexts is for a long prompt that neither a tokenizer nor the provider can count.
func (r *Request) measureLongTexts() {
	if r.family.tokenizer != nil || r.input.text < longPrompt {
		return
	}
	for _, place := range r.input.texts {
		text := wire.Unquote(place.Of(r.body))
		r.input.saved += int64(len(text)) - measure.AnyTokenizer(text)
	}
}

func (r *Request) openable() []Media { return r.input.media[:min(len(r.input.media), maxOpened)] }

func (r *Request) measureMedia() {
	for i, media := range r.openable() {
		switch data := media.Data.Of(r.body); {
		case media.Kind == AudioMedia:
			r.input.media[i].tokens = measure.AudioTokens(data)
		case media.Kind == ImageMedia && r.family.smallImage > 0:
			if tokens := measure.ImageTokens(data); tokens > 0 {
				r.input.media[i].tokens = min(max(tokens, r.family.smallImage), r.family.image)
			}
		}
	}
}

func (r *Request) measureDocuments() {
	var reader measure.PDFReader
	for i, media := range r.openable() {
		if media.Kind == DocumentMedia {
			r.input.media[i].tokens = reader.Tokens(media.Data.Of(r.body), r.family.page())
		}
	}
}

// noRouteStatuses are what a server without a counting route answers. Some say 200 to any path.
var noRouteStatuses = []int{http.StatusOK, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented}

// askProvider tells whether the provider's counting route gave a count.
func (r *Request) askProvider(count Counter) bool {
	var call *CountCall
	if count != nil && r.Route.Dialect.Count != nil {
		call = r.Route.Dialect.Count(r)
	}
	if call == nil {
		r.input.uncountable = true
		return false
	}
	status, reply, err := count(call.Path, call.Body)
	var answer struct {
		Input int64 `json:"input_tokens"`
		Total int64 `json:"totalTokens"`
	}
	_ = json.Unmarshal(reply, &answer) // Any other reply has no count.
	tokens := max(answer.Input, answer.Total)
	switch {
	case err != nil || tokens > maxWindow*maxAnswers:
		return false
	case status != http.StatusOK || tokens <= 0:
		// A caller can cause other failures, so only a missing route permits the less certain bounds.
		r.input.uncountable = slices.Contains(noRouteStatuses, status)
		return false
	}
	// Providers call their counts estimates.
	tokens += tokens/50 + 32
	if call.Partial {
		r.input.replaceParts(tokens)
	} else {
		r.input.counted = tokens
	}
	return true
}

// replaceParts puts a count in the place of the texts and the documents.
func (in *input) replaceParts(tokens int64) {
	in.saved = -tokens
	for _, place := range in.texts {
		in.saved += int64(place.Len())
	}
	for i := range in.media {
		if in.media[i].Kind == DocumentMedia {
			in.media[i].tokens = 1
		}
	}
}

// Parts gives what a partial count must cover. It gives nothing if such a count would add nothing.
func (r *Request) Parts() (texts []wire.Span, documents []Media) {
	for _, media := range r.input.media {
		if media.Kind == DocumentMedia {
			documents = append(documents, media)
		}
	}
	if documents == nil && r.family.tokenizer != nil {
		return nil, nil
	}
	return r.input.texts, documents
}
