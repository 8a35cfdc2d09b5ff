package embedded

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
)

// This file is the stored form of a journal file. Numbers are little-endian, and checksums CRC-32C.
//
//	header   backlog's number (8), end of the previous backlog's records (8), mark (8), zeros (4), checksum (4)
//	record   mark (8), length (4), checksum (4), writes, zeros up to a multiple of 16
//
// No header of either kind straddles two sectors, so a crash tears none.
const (
	journalHeaderSize = 32
	recordHeaderSize  = 16
)

type journalHeader struct {
	number      uint64
	previousEnd int64
	// mark is random. It tells the backlog's records from those that the file had before, and from users' text.
	mark [8]byte
}

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	little     = binary.LittleEndian

	errLostRecords = errors.New("its journal has lost records that were synced")
	errCutShort    = errors.New("its journal has been cut short")
)

func (h journalHeader) append(file []byte) []byte {
	file = little.AppendUint64(little.AppendUint64(file, h.number), uint64(h.previousEnd))
	file = append(append(file, h.mark[:]...), zeros[:4]...)
	return little.AppendUint32(file, crc32.Checksum(file, castagnoli))
}

func readJournalHeader(file io.ReaderAt) (journalHeader, error) {
	stored := make([]byte, journalHeaderSize)
	if _, err := file.ReadAt(stored, 0); err != nil && !errors.Is(err, io.EOF) {
		return journalHeader{}, err
	}
	h := journalHeader{little.Uint64(stored), int64(little.Uint64(stored[8:])), [8]byte(stored[16:])}
	if !bytes.Equal(h.append(nil), stored) {
		return h, damaged(errors.New("its journal has been overwritten"))
	}
	return h, nil
}

func padding(length int) int { return -length & (recordHeaderSize - 1) }

func (h journalHeader) appendRecord(file, writes []byte) []byte {
	file = little.AppendUint32(append(file, h.mark[:]...), uint32(len(writes)))
	file = little.AppendUint32(file, crc32.Checksum(writes, castagnoli))
	return append(append(file, writes...), zeros[:padding(len(writes))]...)
}

// eachRecord visits a file's records, and says where they end. Each was synced before the next was written,
// into a file that already reached beyond it. So a crash can spoil only the last, and anything else is damage.
func (h journalHeader) eachRecord(file []byte, visit func(writes []byte) error) (end int64, err error) {
	rest := file[min(journalHeaderSize, len(file)):]
	for len(rest) >= recordHeaderSize && bytes.HasPrefix(rest, h.mark[:]) {
		length := int64(little.Uint32(rest[8:]))
		if recordHeaderSize+length >= int64(len(rest)) {
			return 0, errCutShort
		}
		writes := rest[recordHeaderSize:][:length]
		if length == 0 || crc32.Checksum(writes, castagnoli) != little.Uint32(rest[12:]) {
			break
		}
		if err := visit(writes); err != nil {
			return 0, err
		}
		rest = rest[min(recordHeaderSize+len(writes)+padding(len(writes)), len(rest)):]
	}
	switch {
	case len(rest) < recordHeaderSize:
		return 0, errCutShort
	case bytes.Contains(rest[recordHeaderSize:], h.mark[:]):
		return 0, errLostRecords
	}
	return int64(len(file) - len(rest)), nil
}
