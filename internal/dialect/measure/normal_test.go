package measure

import (
	"testing"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

func TestNormalisedTextStaysWithinItsGrowth(t *testing.T) {
	check := func(text string) {
		bound := len(text) + int(NormalGrowth([]byte(text)))
		if size := max(len(norm.NFC.String(text)), len(norm.NFKC.String(text))); size > bound {
			t.Fatalf("%+q grows to %d bytes, above %d", text, size, bound)
		}
	}
	for char := range rune(unicode.MaxRune) {
		text := string(char)
		if norm.NFKD.IsNormalString(text) {
			continue
		}
		check(text)
		for _, marks := range []string{"\u0323", "\u0327", "\u031b", "\u0338", "\u0345", "\u0323\u0301", "\u0655", "\u093c", "\u3099", "\uff9e"} {
			check(text + marks)
		}
	}
}

func TestOnlyCharactersThatExpandAddGrowth(t *testing.T) {
	for text, want := range map[string]int64{
		"Plain text, café, Привет, 한국어, 中文 😀": 0,
		"がぎぐげご、パピプペポ。ＡＢＣ１２３ｱｲｳ①…":             0,
		`\u4eca\u65e5 \user \u`:      0,
		"1234567ﷺ1234567890ﷺ":        60,
		`\ufdfa\uFDFA`:               60,
		"\xe3ﷺ\xe3\x81ﷺ 日本ﷺ語\\ufdfa": 120,
		`\ud834\udd60`:               8,
	} {
		if got := NormalGrowth([]byte(text)); got != want {
			t.Errorf("%s grows by %d, want %d", text, got, want)
		}
	}
}
