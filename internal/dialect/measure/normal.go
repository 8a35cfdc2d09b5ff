package measure

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math/bits"
	"sync"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

const (
	// lastDecomposed is the end of the last block whose characters normalisation changes.
	lastDecomposed = 0x2FA1F
	// An accent can push the others off the letter before it, which then takes up to accentGrowth more bytes.
	firstAccent, lastAccent, accentGrowth = 0x300, 0x36F, 3
)

// growths has the most bytes that a character gains, by its first UTF-16 unit.
var growths = sync.OnceValue(func() *[1 << 16]uint8 {
	var table [1 << 16]uint8
	var text []byte
	for char := rune(utf8.RuneSelf); char <= lastDecomposed; char++ {
		if text = utf8.AppendRune(text[:0], char); norm.NFKD.Properties(text).Decomposition() != nil {
			longest := max(len(norm.NFC.Bytes(text)), len(norm.NFKC.Bytes(text)), len(text))
			unit := firstUnit(char)
			table[unit] = max(table[unit], uint8(longest-len(text))) //nolint:gosec // No character gains more than 30.
		}
	}
	for accent := firstAccent; accent <= lastAccent; accent++ {
		table[accent] += accentGrowth
	}
	return &table
})

func firstUnit(char rune) uint16 {
	if char > 0xFFFF {
		char, _ = utf16.EncodeRune(char)
	}
	return uint16(char & 0xFFFF)
}

// NormalGrowth bounds the bytes that JSON text gains in a tokenizer that first normalises it, as Qwen's
// and Claude's do. Most text gains none, but under NFKC the three bytes of U+FDFA become 33.
func NormalGrowth(text []byte) (growth int64) {
	for text = skipPlain(text); len(text) > 0; text = skipPlain(text) {
		if text[0] == '\\' {
			growth += escapeGrowth(text)
			text = text[1:]
			continue
		}
		table := growths()
		// Japanese is mostly characters of three bytes, which this reads several times quicker than DecodeRune.
		for len(text) >= 4 {
			word := binary.LittleEndian.Uint32(text)
			if word&0xC0C0F0 != 0x8080E0 {
				break
			}
			growth += int64(table[word&0x0F<<12|word>>8&0x3F<<6|word>>16&0x3F])
			text = text[3:]
		}
		if len(text) > 0 && text[0] >= utf8.RuneSelf {
			char, size := utf8.DecodeRune(text)
			growth += int64(table[firstUnit(char)])
			text = text[size:]
		}
	}
	return growth
}

// skipPlain gives the text from its first \u or byte outside ASCII.
func skipPlain(text []byte) []byte {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for len(text) > 8 {
		word, next := binary.LittleEndian.Uint64(text), binary.LittleEndian.Uint64(text[1:])
		// A byte of escapes is zero where \u starts.
		escapes := (word ^ ones*'\\') | (next ^ ones*'u')
		if flags := (word | (escapes-ones)&^escapes) & highs; flags != 0 {
			return text[bits.TrailingZeros64(flags)/8:]
		}
		text = text[8:]
	}
	for len(text) > 0 && text[0] < utf8.RuneSelf && !bytes.HasPrefix(text, []byte(`\u`)) {
		text = text[1:]
	}
	return text
}

// escapeGrowth reads the \uXXXX that text starts with.
func escapeGrowth(text []byte) int64 {
	var unit [2]byte
	if n, _ := hex.Decode(unit[:], text[2:min(len(text), 6)]); n < len(unit) {
		return 0
	}
	return int64(growths()[binary.BigEndian.Uint16(unit[:])])
}
