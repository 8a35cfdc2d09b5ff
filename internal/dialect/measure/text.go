// Package measure finds upper bounds for the tokens of texts, schemas and files.
// Files are given as JSON strings of base64, with or without the head of a data URL.
package measure

import (
	"bytes"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/tiktoken-go/tokenizer/codec"
)

const (
	// pieceSize bounds what the tokenizer sees at once, which keeps its time linear on any input.
	pieceSize = 2048
	// cutSlack covers the tokens by which the two sides of a cut can fall short of the whole.
	cutSlack = 4
)

// Tokenizer is one of OpenAI's encodings. Its vocabulary is loaded on first use.
type Tokenizer func() *codec.Codec

// The encodings.
var (
	O200k  Tokenizer = sync.OnceValue(codec.NewO200kBase)
	Cl100k Tokenizer = sync.OnceValue(codec.NewCl100kBase)
)

// Count gives the tokens of text, or slightly more.
func (t Tokenizer) Count(text []byte) (tokens int64) {
	for len(text) > 0 {
		piece := text[:cut(text)]
		count, err := t().Count(string(piece))
		if err != nil {
			count = len(piece)
		}
		if text = text[len(piece):]; len(text) > 0 {
			count += cutSlack
		}
		tokens += int64(count)
	}
	return tokens
}

// cut gives the size of the next piece, which ends before a space or at least between characters.
func cut(text []byte) int {
	if len(text) <= pieceSize {
		return len(text)
	}
	if space := bytes.LastIndexByte(text[:pieceSize], ' '); space > pieceSize/2 {
		return space
	}
	end := pieceSize
	for end > pieceSize-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	return end
}

// AnyTokenizer bounds the tokens of text under any byte-pair tokenizer.
//
// Such a tokenizer stops only when no two neighbouring tokens make a token. So where two bytes are a
// token in every vocabulary, they are joined to each other, or one of them is to its other neighbour.
// Each join saves a token, and can account for no more than three pairs in a row.
func AnyTokenizer(text []byte) int64 {
	tokens := len(text)
	for i := 1; i < len(text); i++ {
		if commonPair(text[i-1:]) {
			tokens--
			i += 2
		}
	}
	return int64(tokens)
}

// commonKana are the commonest signs in Japanese. A vocabulary of whole characters, such as Llama 2's,
// spells out rarer kana a byte at a time.
const commonKana = "、。ーあいうかがきくこさしすそたっつてでとなにのはまもらりるれをんイストルン"

// commonPair tells whether text, of two bytes or more, starts with a space and a letter,
// one of the commonest pairs of letters, or a common kana.
func commonPair(text []byte) bool {
	const vowels, consonants = "aeio", "bcdfglmnprstv"
	const others = "th he ha hi ho ch sh st nd ng nt ou ur us ut un ul ly"
	in := func(set string, c byte) bool { return strings.IndexByte(set, c) >= 0 }
	first, second := text[0], text[1]
	switch {
	case first == ' ':
		return 'a' <= second && second <= 'z' || 'A' <= second && second <= 'Z'
	case first >= utf8.RuneSelf:
		char, size := utf8.DecodeRune(text)
		return size > 1 && strings.ContainsRune(commonKana, char)
	}
	return in(vowels, first) && in(consonants, second) || in(consonants, first) && in(vowels, second) ||
		second != ' ' && strings.Contains(others, string(text[:2]))
}
