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

func TestAnAccountIsKeptFromItsSecondUse(t *testing.T) {
	var cache accountCache
	use := func() *account {
		a := cache.pin(book.Key{Name: "regular"})
		cache.unpin(a)
		return a
	}
	if first, second, third := use(), use(), use(); first == second || second != third {
		t.Errorf("the first was kept: %t; the second was kept: %t", first == second, second == third)
	}
}

func TestAPassingAccountStaysUntilItsLastPinGoes(t *testing.T) {
	var cache accountCache
	busy := cache.pin(book.Key{Name: "busy"})
	for i := range 3 * generationSize {
		cache.unpin(cache.pin(book.Key{Name: strconv.Itoa(i)}))
		if i%generationSize != 0 {
			continue
		}
		if cache.pin(busy.key) != busy {
			t.Fatalf("it was dropped after %d other users", i)
		}
		cache.unpin(busy)
	}
	cache.unpin(busy)
	if cache.young[busy.key] != nil || cache.old[busy.key] != nil {
		t.Error("it was kept")
	}
}
