package gateway

import (
	"sync"

	"github.com/masu/masu"
)

const (
	// shelfBytes bounds the saved replies that one node has in the store.
	shelfBytes = 256 << 20
	// leastShelved is what even the smallest reply counts for, which bounds their number too.
	leastShelved = 2 << 10
)

// shelf lists the replies that this node has saved, oldest first. Retries come soon after their call,
// so when it is full the oldest make way.
type shelf struct {
	mu      sync.Mutex
	replies []shelved
	bytes   int
}

type shelved struct {
	key     string
	size    int
	expires masu.Millis
}

// add lists a reply, and gives the keys of those that must be removed from the store to make room.
func (s *shelf) add(reply shelved, now masu.Millis) (evicted []string) {
	reply.size = max(reply.size, leastShelved)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bytes += reply.size
	for len(s.replies) > 0 && (s.bytes > shelfBytes || s.replies[0].expires <= now) {
		oldest := s.replies[0]
		s.replies, s.bytes = s.replies[1:], s.bytes-oldest.size
		// The store sweeps an expired reply itself, and its key may have been used again.
		if oldest.expires > now {
			evicted = append(evicted, oldest.key)
		}
	}
	s.replies = append(s.replies, reply)
	return evicted
}
