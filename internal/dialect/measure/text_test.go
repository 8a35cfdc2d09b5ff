package measure

import (
	"math/rand/v2"
	"testing"

	"github.com/tiktoken-go/tokenizer/codec"
)

// GPT-2's vocabulary is the smallest of these, and older than any model's in use.
var vocabularies = []*codec.Codec{codec.NewR50kBase(), Cl100k(), O200k()}

func TestCommonPairsAreTokensInEveryVocabulary(t *testing.T) {
	for pair := range 1 << 16 {
		first, second := byte(pair>>8), byte(pair)
		if first >= 0x80 || !commonPair([]byte{first, second}) {
			continue
		}
		for _, vocabulary := range vocabularies {
			if count, err := vocabulary.Count(string([]byte{first, second})); count != 1 || err != nil {
				t.Errorf("%c%c is %d tokens in %s (%v)", first, second, count, vocabulary.GetName(), err)
			}
		}
	}
}

func TestNoTokenizerPassesTheBoundForAny(t *testing.T) {
	letters := []rune("  aeioubcdfgqtvxzQX'1\nのは。ンぁぬゐゔヂヺダ鬱")
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		text := make([]rune, 1+random.IntN(12))
		for i := range text {
			text[i] = letters[random.IntN(len(letters))]
		}
		for _, vocabulary := range vocabularies {
			count, err := vocabulary.Count(string(text))
			if bound := AnyTokenizer([]byte(string(text))); int64(count) > bound || err != nil {
				t.Errorf("%q is %d tokens in %s, above %d (%v)", string(text), count, vocabulary.GetName(), bound, err)
			}
		}
	}
}

// Llama 2 takes three tokens for each of these, and Gemma for the last three.
func TestRareKanaKeepATokenForEachByte(t *testing.T) {
	const rare = "ぁぬゆゐヂヨゕヷヿ"
	if got := AnyTokenizer([]byte(rare)); got != int64(len(rare)) {
		t.Errorf("%d bytes are bounded by %d tokens", len(rare), got)
	}
}
