package embedded

import (
	"hash/maphash"
	"strings"

	"github.com/masu/masu/store/internal/book"
)

const generationSize = 1 << 14

// accountCache keeps the accounts that were used lately, from their second use: among a million users
// most come once in a long while, and would only give the collector work.
// When the young generation fills, the old one is dropped, but for its pinned accounts.
type accountCache struct {
	young, old map[book.Key]*account
	// room is how many more accounts young takes. Passing ones count, so that a stream of them ages the rest.
	// Those that it began with do not, or enough pinned ones would fill it at once.
	room int
	// sightings has hashes of the accounts that were last missed.
	sightings [2 * generationSize]uint32
}

func (c *accountCache) pin(key book.Key) *account {
	a := c.young[key]
	if a == nil {
		if a = c.old[key]; a == nil {
			a = &account{key: book.Key{Name: strings.Clone(key.Name), Shared: key.Shared}, passing: c.firstSighting(key)}
		}
		c.promote(a)
	}
	a.pins++
	return a
}

func (c *accountCache) unpin(a *account) {
	if a.pins--; a.pins == 0 && a.passing {
		delete(c.young, a.key)
		delete(c.old, a.key)
	}
}

func (c *accountCache) firstSighting(key book.Key) bool {
	hash := maphash.String(seeds[0], key.Name)
	last, mark := &c.sightings[hash%uint64(len(c.sightings))], uint32(hash>>32)
	first := *last != mark
	*last = mark
	return first
}

func (c *accountCache) promote(a *account) {
	if c.room == 0 {
		survivors := make(map[book.Key]*account, len(c.young))
		for key, old := range c.old {
			if old.pins > 0 {
				survivors[key] = old
			}
		}
		c.young, c.old, c.room = survivors, c.young, generationSize
	}
	c.young[a.key] = a
	c.room--
}
