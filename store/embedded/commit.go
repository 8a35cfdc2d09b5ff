package embedded

import (
	"runtime"

	"github.com/masu/masu"
)

// yields is how often the committer gives way before a sync. More than three gain nothing.
const yields = 3

// group is the steps that share one sync.
type group struct {
	// accounts and totals are written once, however many steps changed them.
	accounts []*account
	totals   []masu.Tally
	steps    int
	// synced is nil until there is something to sync.
	synced chan struct{}
}

// commit is a group on its way to the journal.
type commit struct {
	backlog *backlog
	writes  []byte
	synced  chan struct{}
	// freezes says that these are the backlog's last writes.
	freezes bool
}

// writing returns the backlog, for a step that adds to it. It needs the lock.
func (s *Store) writing() *backlog {
	if s.pending.synced == nil {
		s.pending.synced = make(chan struct{})
	}
	return s.backlog
}

// lastSync returns a channel that closes once all that has been applied is synced, or nil if it is.
func (s *Store) lastSync() <-chan struct{} {
	if s.pending.synced != nil {
		return s.pending.synced
	}
	return s.syncing
}

// startCommitting sees to it that the pending group is committed. It needs the lock.
func (s *Store) startCommitting() {
	if s.pending.synced != nil && !s.committing {
		s.committing = true
		s.background.Go(s.commitLoop)
	}
}

// commitAlone lets a step on a quiet store make its own commit, which is quicker than waking another
// goroutine. It needs the lock, and gives nil if there may be others to wait for.
func (s *Store) commitAlone() *commit {
	if s.pending.synced == nil || s.committing || s.crowded || s.overfull() {
		return nil
	}
	s.committing = true
	return s.takeGroup()
}

// sendAlone never waits for space, since its caller has an answer to give.
func (s *Store) sendAlone(c *commit) {
	if err := s.journal.append(c.backlog.number, c.writes); isDiskFull(err) {
		s.background.Go(func() { s.sendAll(c) })
	} else if s.finish(c, err) {
		s.background.Go(s.commitLoop)
	}
}

func (s *Store) commitLoop() { s.sendAll(s.nextCommit()) }

func (s *Store) sendAll(c *commit) {
	send := func() error { return s.journal.append(c.backlog.number, c.writes) }
	for s.finish(c, s.health.persist(send)) {
		c = s.nextCommit()
	}
}

func (s *Store) nextCommit() *commit {
	// Steps that are ready to run join this sync, instead of paying for the next.
	for range yields {
		runtime.Gosched()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.overfull() {
		stored := s.frozen.stored
		s.mu.Unlock()
		_ = s.health.await(stored) // In trouble no new step begins, and those under way may as well finish.
		s.mu.Lock()
	}
	return s.takeGroup()
}

func (s *Store) takeGroup() *commit {
	g, b := &s.pending, s.backlog
	for _, a := range g.accounts {
		s.writeAccount(a)
	}
	for _, total := range g.totals {
		s.key = timedKey(s.key[:0], hourTallies, total.Hour)
		s.writeTally(total)
	}
	c := &commit{backlog: b, writes: b.writes[b.journalled:], synced: g.synced, freezes: s.mayFreeze()}
	b.journalled, s.syncing, s.crowded = len(b.writes), g.synced, g.steps > 1
	clear(g.accounts)
	*g = group{accounts: g.accounts[:0], totals: g.totals[:0]}
	if c.freezes {
		s.frozen, s.backlog, s.spare = b, s.spare.successor(b.number+1), nil
	}
	return c
}

// finish answers a commit's steps, and reports whether its caller must go on to the next.
func (s *Store) finish(c *commit, err error) (more bool) {
	if err != nil {
		s.health.fail(err)
		return false
	}
	close(c.synced)
	if c.freezes {
		s.background.Go(func() { s.storeFrozen(c.backlog) })
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.syncing, s.committing = nil, s.pending.synced != nil
	return s.committing
}
