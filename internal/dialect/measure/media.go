package measure

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"image"
	_ "image/gif"  // for DecodeConfig
	_ "image/jpeg" // for DecodeConfig
	_ "image/png"  // for DecodeConfig
	"io"

	_ "golang.org/x/image/webp" // for DecodeConfig

	"github.com/masu/masu/internal/dialect/wire"
)

// open gives a reader of the file in a JSON string, and the most bytes that it can have.
func open(value []byte) (io.Reader, int64) {
	const longestHead = 256
	text := wire.Unquote(value)
	if bytes.HasPrefix(text, []byte("data:")) {
		text = text[bytes.IndexByte(text[:min(len(text), longestHead)], ',')+1:]
	}
	encoding := base64.RawStdEncoding
	if bytes.IndexByte(text, '-') >= 0 || bytes.IndexByte(text, '_') >= 0 {
		encoding = base64.RawURLEncoding
	}
	text = bytes.TrimRight(text, "=\r\n")
	return base64.NewDecoder(encoding, bytes.NewReader(text)), int64(encoding.DecodedLen(len(text)))
}

// ImageTokens bounds an image for models that charge by area, or gives zero if its size cannot be read.
// Claude charges a token for 750 pixels, and GPT-5 up to 1.62 for a patch of 1,024.
func ImageTokens(value []byte) int64 {
	const patch = 24
	file, _ := open(value)
	config, _, err := image.DecodeConfig(file)
	if err != nil {
		return 0
	}
	return int64(config.Width/patch+2) * int64(config.Height/patch+2)
}

// AudioTokens bounds a recording by its length. It gives zero unless the file is PCM WAV or MP3:
// other formats can hold hours of silence in a few bytes.
func AudioTokens(value []byte) int64 {
	const (
		// Gemini, the dearest, charges 32 tokens a second; Voxtral rounds up to half a minute.
		tokensPerSecond = 32
		paddingSeconds  = 31
	)
	file, size := open(value)
	head := readHead(file)
	if tag := id3Size(head); tag > 0 {
		// Decoders skip a tag and look at what follows, which can be any format.
		file, _ = open(value)
		_, _ = io.CopyN(io.Discard, file, tag) // A file that ends early leaves no head.
		head = readHead(file)
	}
	rate := leastByteRate(head)
	if rate == 0 {
		return 0
	}
	return (size/rate + paddingSeconds) * tokensPerSecond
}

func readHead(file io.Reader) []byte {
	head := make([]byte, 4096)
	read, _ := io.ReadFull(file, head)
	return head[:read]
}

// id3Size gives the size of the ID3 tag that a file starts with, or zero.
func id3Size(head []byte) (size int64) {
	const header = 10
	if len(head) < header || !bytes.HasPrefix(head, []byte("ID3")) {
		return 0
	}
	for _, sevenBits := range head[6:header] {
		size = size<<7 | int64(sevenBits&0x7f)
	}
	return header + size
}

// leastByteRate gives the fewest bytes that a second of the recording can take, or zero.
func leastByteRate(head []byte) int64 {
	const slowestMP3 = 1000 // 8 kbit/s
	if len(head) > 1 && head[0] == 0xff && head[1]&0xe6 == 0xe2 {
		return slowestMP3
	}
	if len(head) < 12 || string(head[:4]) != "RIFF" || string(head[8:12]) != "WAVE" {
		return 0
	}
	le := binary.LittleEndian
	for chunk := head[12:]; len(chunk) >= 24; {
		if string(chunk[:4]) == "fmt " {
			const pcm, float = 1, 3
			if format := le.Uint16(chunk[8:]); format != pcm && format != float {
				return 0
			}
			// Decoders go by samples, not by the byte rate that the file claims.
			channels, samples, bits := le.Uint16(chunk[10:]), le.Uint32(chunk[12:]), le.Uint16(chunk[22:])
			return int64(min(channels, 2)) * int64(samples) * int64(min(bits, 32)/8)
		}
		size := int64(le.Uint32(chunk[4:]))
		chunk = chunk[min(8+size+size%2, int64(len(chunk))):]
	}
	return 0
}
