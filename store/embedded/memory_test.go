package embedded

import (
	"strconv"
	"testing"

	"github.com/masu/masu/store/internal/book"
)

func TestPinnedAccountsDoNotMakeEveryNewUserTurnTheCacheOver(t *testing.T) {
	var cache accountCache
	first, turns := cache.pin(book.Key{Name: "first"}), 0
	for i := range 4 * generationSize {
		key := book.Key{Name: strconv.Itoa(i)}
		young := cache.young
		if cache.pin(key); young[key] == nil {
			turns++
		}
		if turns > 4 {
			t.Fatalf("%d users turned it over %d times", i, turns)
		}
	}
	if cache.pin(first.key) != first {
		t.Fatal("a pinned account was dropped")
	}
}
