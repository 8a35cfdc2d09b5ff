package measure

import (
	"bytes"
	"compress/zlib"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
)

func quoted(file string) []byte {
	return []byte(`"` + base64.StdEncoding.EncodeToString([]byte(file)) + `"`)
}

func TestCountingInPiecesNeverFallsShort(t *testing.T) {
	for _, tokenizer := range []Tokenizer{O200k, Cl100k} {
		for _, words := range []string{"The fox ran 12345 miles.\n", "吾輩は猫である。", "a", " ", "🙂👍🏽", "AbC", "<|endoftext|>"} {
			text := strings.Repeat(words, 3*pieceSize/len(words))
			whole, err := tokenizer().Count(text)
			if got := tokenizer.Count([]byte(text)); err != nil || got < int64(whole) || got > int64(whole)+8*cutSlack {
				t.Errorf("%q: counted %d, want %d (%v)", words, got, whole, err)
			}
		}
	}
}

func TestSchemasGrowByTheirReferences(t *testing.T) {
	long := `{"description":"` + strings.Repeat("x", 1000) + `"}`
	for schema, copies := range map[string]int64{
		`{"a":` + long + `}`: 0,
		`{"a":` + long + `,"b":[{"$ref":"#/a"},{"$r\u0065f":"#/%61"}]}`:                          2,
		`{"a/b":[` + long + `],"c":{"ref":"#/a~1b/0"}}`:                                          1,
		`{"a":` + long + `,"b":[{"$ref":"#/a"},{"$ref":"#/a"}],"c":{"$ref":"#/b"}}`:              4,
		`{"node":{"text":` + long + `,"next":{"$ref":"#/node"}},"root":{"$ref":"#"}}`:            1,
		`{"a":` + long + `,"b":{"$ref":"#anchor"},"properties":{"ref":{"description":"a key"}}}`: 1,
	} {
		if growth, ok := SchemaGrowth([]byte(schema)); !ok || growth/1000 != copies {
			t.Errorf("%s grows by %d (%v)", strings.ReplaceAll(schema, long, "LONG"), growth, ok)
		}
	}
}

func TestAnExponentialSchemaIsGivenUp(t *testing.T) {
	schema := `{"d0":{}`
	for i := range 100 {
		schema += fmt.Sprintf(`,"d%d":[{"$ref":"#/d%d"},{"$ref":"#/d%[2]d"}]`, i+1, i)
	}
	if growth, ok := SchemaGrowth([]byte(schema + "}")); ok {
		t.Errorf("it grows by %d", growth)
	}
}

func TestRecordingsAreBoundedByTheirLength(t *testing.T) {
	wav := func(format uint16, rate uint32) string {
		head, _ := binary.Append([]byte("RIFF....WAVEfmt \x10\x00\x00\x00"), binary.LittleEndian, struct {
			Format, Channels   uint16
			Rate, ClaimedBytes uint32
			Align, Bits        uint16
		}{format, 1, rate, 1 << 30, 2, 16})
		return string(head)
	}
	tag := "ID3\x04\x00\x00\x00\x00\x20\x01" + strings.Repeat("\x00", 4097)
	sound := strings.Repeat("\x00", 320_000)
	for head, seconds := range map[string]int64{wav(1, 16_000): 10, wav(1, 100): 1600, tag + "\xff\xfb": 324, "\xff\xfb": 320} {
		if got := AudioTokens(quoted(head + sound)); got < seconds*32 || got > (seconds+32)*32 {
			t.Errorf("%.40q: got %d tokens for %d seconds", head, got, seconds)
		}
	}
	for _, head := range []string{"fLaC", "OggS", tag + "fLaC", tag + "OggS", wav(85, 16_000), wav(1, 0), "RIFF....WAVEjunk\xff\xff\xff\xff"} {
		if got := AudioTokens(quoted(head + sound)); got != 0 {
			t.Errorf("%.40q: got %d tokens", head, got)
		}
	}
}

func deflated(dictionary, content string) string {
	var stream bytes.Buffer
	writer := zlib.NewWriter(&stream)
	_, _ = writer.Write([]byte(content))
	_ = writer.Close()
	return "9 0 obj<<" + dictionary + "/Filter /FlateDecode>>stream\r\n" + stream.String() + "\nendstream endobj\n"
}

func TestPDFsAreBoundedByPagesAndText(t *testing.T) {
	const picture, page = 1000, "1 0 obj<</Type /Page>>endobj\n"
	for i, c := range []struct {
		objects     string
		pages, text int64
	}{
		{page + page + "2 0 obj<</Type/Outlines/Count 70>>endobj", 2, 0},
		{page + "2 0 obj<</Type/Pages/Count 50/Kids[1 0 R]>>endobj", 50, 0},
		{deflated("/Type/ObjStm", strings.Repeat("<</Type/Page>>", 3)), 3, 0},
		{page + deflated("", "BT "+strings.Repeat(`(a\)b) Tj <0041> Tj `, 10_000)+"ET"), 1, 100_000},
		{page + deflated("/Subtype/Image", "BT (pixels)"), 1, 0},
		// These cannot be read.
		{page + deflated("", strings.Repeat(" ", maxPDFBytes)), 0, 0},
		{page + "2 0 obj<</Filter/LZWDecode>>stream\nx\nendstream", 0, 0},
		{page + "2 0 obj<</Type/P#61ge>>endobj", 0, 0},
		{page + "trailer<</Encrypt 2 0 R>>", 0, 0},
	} {
		var reader PDFReader
		if got, want := reader.Tokens(quoted("%PDF-1.7\n"+c.objects), picture), c.pages*(picture+pageText)+c.text; got != want {
			t.Errorf("case %d: got %d tokens, want %d", i, got, want)
		}
	}
}

func FuzzFiles(f *testing.F) {
	f.Add("%PDF-1.7\n" + deflated("/Type/ObjStm", "<</Type/Page>>"))
	f.Add("RIFF....WAVEfmt \x10\x00\x00\x00\x01\x00\x01\x00\x40\x1f\x00\x00......\x10\x00")
	f.Add("GIF89a\x10\x00\x10\x00\x00\x00\x00")
	f.Fuzz(func(t *testing.T, file string) {
		var reader PDFReader
		if value := quoted(file); ImageTokens(value) < 0 || AudioTokens(value) < 0 || reader.Tokens(value, 1) < 0 {
			t.Error("a bound is negative")
		}
	})
}
