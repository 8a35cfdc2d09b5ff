package embedded

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/cockroachdb/pebble/v2"

	"github.com/masu/masu"
	"github.com/masu/masu/store/internal/book"
)

// A key's first byte says what it holds. Names have no zero bytes, so one can separate them.
// Keys begin with a time where they can, so that compaction leaves yesterday's rows alone.
const (
	userAccounts   = 'a' // user: an account
	sharedAccounts = 'c' // counter: an account
	openHolds      = 'o' // ID, 0, user: a hold
	endedHolds     = 'h' // shelf, user, 0, ID: a settled or released hold
	expiredHolds   = 'x' // the same, for an expired hold
	userTallies    = 'm' // day, hash of user, user: tallies; the hash makes any run of users a fair sample
	hourTallies    = 't' // hour: tallies
	boardMembers   = 'b' // month, user: nothing; with no user, a mark that the board is spoiled
	notes          = 'n' // kind, 0, key: a note
	lastCheckpoint = 's' // nothing: the number of the last backlog that was stored
)

const (
	timedPrefix     = 1 + 8
	userTallyPrefix = timedPrefix + 4
	// A shelf is the start of a hold's ID, which for most is about a minute.
	shelfLength = 8
	unsorted    = "unsorted"
)

func accountKey(key []byte, account book.Key) []byte {
	if account.Shared {
		return append(append(key, sharedAccounts), account.Name...)
	}
	return append(append(key, userAccounts), account.Name...)
}

func pairKey(key []byte, table byte, first, second string) []byte {
	return append(append(append(append(key, table), first...), 0), second...)
}

func splitPairKey(key []byte) (first, second string) {
	a, b, _ := bytes.Cut(key[1:], []byte{0})
	return string(a), string(b)
}

func shelfOf(id string) string {
	if len(id) < shelfLength || id[0] != '0' {
		return unsorted
	}
	return id[:shelfLength]
}

func holdKeyIn(key []byte, state masu.HoldState, hold holdKey) []byte {
	switch state {
	case masu.Open:
		return pairKey(key, openHolds, hold.id, hold.user)
	case masu.Expired:
		key = append(key, expiredHolds)
	default:
		key = append(key, endedHolds)
	}
	return append(append(append(append(key, shelfOf(hold.id)...), hold.user...), 0), hold.id...)
}

func splitHoldKey(key []byte) (user, id string) {
	if key[0] == openHolds {
		id, user = splitPairKey(key)
		return user, id
	}
	return splitPairKey(key[shelfLength:])
}

func timedKey(key []byte, table byte, hour masu.Hour) []byte {
	return binary.BigEndian.AppendUint64(append(key, table), uint64(max(hour, 0)))
}

func hourOfKey(key []byte) masu.Hour { return masu.Hour(binary.BigEndian.Uint64(key[1:])) }

// during bounds a scan to a table's keys from one hour to another, inclusively.
func during(table byte, from, to masu.Hour) *pebble.IterOptions {
	return &pebble.IterOptions{LowerBound: timedKey(nil, table, from), UpperBound: within(timedKey(nil, table, max(from, to))...).UpperBound}
}

// userKey completes the key of a user's tallies, from that of their day.
func userKey(day []byte, user string) []byte {
	return append(binary.BigEndian.AppendUint32(day, uint32(xxhash.Sum64String(user)>>32)), user...)
}

// within bounds a scan to the keys that begin with a prefix.
func within(prefix ...byte) *pebble.IterOptions {
	end := bytes.Clone(prefix)
	for end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return &pebble.IterOptions{LowerBound: prefix, UpperBound: end}
}

// prefixes lists the different beginnings, of a given length, that keys in a range have.
func prefixes(from pebble.Reader, bounds *pebble.IterOptions, length int) (found [][]byte, err error) {
	rows, err := from.NewIter(bounds)
	if err != nil {
		return nil, err
	}
	for ok := rows.First(); ok; ok = rows.SeekGE(within(found[len(found)-1]...).UpperBound) {
		found = append(found, slices.Clip(bytes.Clone(rows.Key()[:length])))
	}
	return found, rows.Close()
}

// errStop ends a scan early.
var errStop = errors.New("stop")

// scan visits the keys in a range. The slices are valid only during the visit.
func scan(from pebble.Reader, bounds *pebble.IterOptions, visit func(key, value []byte) error) error {
	rows, err := from.NewIter(bounds)
	if err != nil {
		return err
	}
	for ok := rows.First(); ok && err == nil; ok = err == nil && rows.Next() {
		var value []byte
		if value, err = rows.ValueAndErr(); err == nil {
			err = visit(rows.Key(), value)
		}
	}
	if errors.Is(err, errStop) {
		err = nil
	}
	return errors.Join(err, rows.Close())
}

// get visits a key's value, if there is one.
func get(from pebble.Reader, key []byte, visit func(value []byte) error) error {
	value, closer, err := from.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	defer closer.Close()
	return visit(value)
}
