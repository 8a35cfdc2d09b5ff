package embedded

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

// rows is what a run of writes should leave behind.
type rows map[string]string

func (r rows) apply(w write) {
	switch key := string(w.key); w.kind {
	case setRow, insertRow:
		r[key] = string(w.value)
	case mergeRow:
		r[key] += string(w.value)
	case deleteRow:
		delete(r, key)
	case deleteRange:
		maps.DeleteFunc(r, func(row, _ string) bool { return key <= row && row < string(w.value) })
	}
}

// writeAtRandom makes one change to both, as the store would: a row of the ledger is only added to,
// and only the ledger and the boards lose whole ranges.
func writeAtRandom(random *rand.Rand, b *backlog, want rows) {
	row := func(table byte) []byte { return []byte{table, byte('0' + random.IntN(6))} }
	w := write{setRow, row([]byte{openHolds, boardMembers}[random.IntN(2)]), []byte{byte('a' + random.IntN(26))}}
	switch random.IntN(8) {
	case 0, 1:
		w.kind, w.value = deleteRow, nil
	case 2, 3:
		w.kind, w.key = mergeRow, row(hourTallies)
	case 4:
		table := []byte{hourTallies, boardMembers}[random.IntN(2)]
		w = write{deleteRange, row(table), row(table)}
	case 5, 6:
		if want[string(w.key)] == "" {
			w.kind = insertRow
		}
	}
	if want.apply(w); w.kind == mergeRow {
		earlier, _ := b.find(w.key)
		w.value = slices.Concat(earlier, w.value)
	}
	b.add(w)
}

func TestABacklogsOutcomeIsThatOfItsWritesInOrder(t *testing.T) {
	random, b, want := rand.New(rand.NewPCG(1, 1)), newBacklog(firstBacklog), rows{}
	for range 2000 {
		stored, replayed := maps.Clone(want), newBacklog(b.number)
		for range random.IntN(40) {
			from := len(b.writes)
			writeAtRandom(random, b, want)
			if err := replayed.replay(b.writes[from:]); err != nil {
				t.Fatal(err)
			}
		}
		for _, b := range []*backlog{b, replayed} {
			got := maps.Clone(stored)
			for _, at := range b.outcome() {
				got.apply(b.writeAt(at))
			}
			if !maps.Equal(got, want) {
				t.Fatalf("backlog %d turned %v into %v, want %v", b.number, stored, got, want)
			}
			for _, digit := range []byte("012345") {
				key := []byte{openHolds, digit}
				value, found := b.find(key)
				if !found {
					value = []byte(stored[string(key)])
				}
				if !bytes.Equal(value, []byte(want[string(key)])) {
					t.Fatalf("backlog %d reads %s as %q, want %q", b.number, key, value, want[string(key)])
				}
			}
		}
		b = b.successor(b.number + 1)
	}
}
