package embedded

import (
	"bytes"
	"hash/maphash"
	"slices"

	"github.com/masu/masu/store/internal/book"
)

// backlog is a run of writes that are durable through the journal alone, until a checkpoint gives Pebble
// the latest of each row. A hold that ends within the run, or a user's hundredth call, costs Pebble nothing.
type backlog struct {
	number uint64
	// writes lists them in order, as the journal does. The first journalled bytes have been sent there.
	writes     []byte
	journalled int
	latest     map[fingerprint]place
	// ranges are the places of the range deletions.
	ranges []place
	tables tableSet

	// needed says that a reader is waiting for stored, which is closed once Pebble has the backlog.
	needed bool
	stored chan struct{}
}

// write is one change to a row. The value of a range deletion is the key where it ends.
type write struct {
	kind       writeKind
	key, value []byte
}

type writeKind byte

// These numbers are in the journal.
const (
	setRow writeKind = iota + 1
	// insertRow sets a row that is known to be absent.
	insertRow
	// mergeRow has all that the backlog adds to a row of the ledger.
	mergeRow
	deleteRow
	deleteRange
)

type place struct {
	offset uint32
	// unknownToPebble says that the row was inserted in this backlog.
	unknownToPebble bool
}

// fingerprint stands for a key, so that the collector has no pointers to follow. Its 128 bits do not collide.
type fingerprint [2]uint64

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func fingerprintOf(key []byte) fingerprint {
	return fingerprint{maphash.Bytes(seeds[0], key), maphash.Bytes(seeds[1], key)}
}

// tableSet has a bit for each table's letter.
type tableSet uint32

const allTables = ^tableSet(0)

func tables(letters ...byte) (set tableSet) {
	for _, letter := range letters {
		set |= 1 << (letter % 32)
	}
	return set
}

func newBacklog(number uint64) *backlog {
	return &backlog{number: number, latest: map[fingerprint]place{}, stored: make(chan struct{})}
}

// successor takes over the memory of a backlog that has been stored.
func (b *backlog) successor(number uint64) *backlog {
	if cap(b.writes) > 2*backlogSize {
		return newBacklog(number)
	}
	clear(b.latest)
	return &backlog{number: number, writes: b.writes[:0], latest: b.latest, stored: make(chan struct{})}
}

func (b *backlog) set(key, value []byte) { b.add(write{setRow, key, value}) }

func (b *backlog) delete(key []byte) { b.add(write{deleteRow, key, nil}) }

func (b *backlog) add(w write) {
	at := place{offset: uint32(len(b.writes))}
	b.writes = book.AppendText(book.AppendText(book.AppendInts(b.writes, int64(w.kind)), w.key), w.value)
	b.tables |= tables(w.key[0])
	if w.kind == deleteRange {
		b.ranges = append(b.ranges, at)
		b.forget(w.key, w.value)
		return
	}
	row := fingerprintOf(w.key)
	earlier, found := b.latest[row]
	at.unknownToPebble = earlier.unknownToPebble || (w.kind == insertRow && !found)
	if at.unknownToPebble && w.kind == deleteRow {
		delete(b.latest, row)
	} else {
		b.latest[row] = at
	}
}

func (b *backlog) forget(from, to []byte) {
	for row, at := range b.latest {
		if key := b.writeAt(at).key; bytes.Compare(from, key) <= 0 && bytes.Compare(key, to) < 0 {
			delete(b.latest, row)
		}
	}
}

// replay adds the writes of one of the journal's records.
func (b *backlog) replay(record []byte) error {
	for r := (book.Reader{Rest: record}); len(r.Rest) > 0; {
		w := readWrite(&r)
		if r.Err() != nil || len(w.key) == 0 || w.kind < setRow || w.kind > deleteRange {
			return book.ErrDamaged
		}
		b.add(w)
	}
	return nil
}

func readWrite(r *book.Reader) write { return write{writeKind(r.Int()), r.Bytes(), r.Bytes()} }

func (b *backlog) writeAt(at place) write {
	return readWrite(&book.Reader{Rest: b.writes[at.offset:]})
}

// find gives a row's latest value, which is empty if it was deleted. It does not see range deletions.
func (b *backlog) find(key []byte) (value []byte, found bool) {
	at, found := b.latest[fingerprintOf(key)]
	if !found {
		return nil, false
	}
	return b.writeAt(at).value, true
}

// outcome lists the writes that have the same effect as the whole backlog.
func (b *backlog) outcome() []place {
	places := append(make([]place, 0, len(b.ranges)+len(b.latest)), b.ranges...)
	for _, at := range b.latest {
		places = append(places, at)
	}
	slices.SortFunc(places, func(a, b place) int { return int(a.offset) - int(b.offset) })
	return places
}
