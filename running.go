package masu

import "sync"

// maxAbandoned bounds what a long outage can leave to clean up. Beyond it, such holds just expire.
const maxAbandoned = 100_000

// runningHolds are the holds that this process must renew or end.
type runningHolds struct {
	mu    sync.Mutex
	holds map[string]*runningHold
}

type runningHold struct {
	// terms and call are those of the admission. An abandoned hold has neither.
	terms *terms
	call  Call
	until Millis
	// ending is a settlement or release that has yet to land. It is overdue once it has failed.
	ending  *Change
	overdue bool
	// abandoned is a hold that the store may or may not have made, for a call that never went out.
	abandoned *Hold
}

func (r *runningHolds) add(handle string, hold *runningHold) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if hold.abandoned == nil || (len(r.holds) < maxAbandoned && r.holds[handle] == nil) {
		r.holds[handle] = hold
	}
}

func (r *runningHolds) remove(handle string) *runningHold {
	r.mu.Lock()
	defer r.mu.Unlock()
	hold := r.holds[handle]
	delete(r.holds, handle)
	return hold
}

func (r *runningHolds) update(handle string, change func(*runningHold)) (found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	hold, found := r.holds[handle]
	if found {
		change(hold)
	}
	return found
}

// end notes how a hold is to end, so that the step can be retried. The first ending stands,
// since a deferred Release may follow a Settle that has yet to land.
func (r *runningHolds) end(handle string, c *Change) {
	r.update(handle, func(hold *runningHold) {
		if hold.ending == nil {
			hold.ending = c
		} else {
			c.To, c.Spend = hold.ending.To, hold.ending.Spend
		}
	})
}

// due copies the holds that need a step: all but those whose lease runs past the given time.
func (r *runningHolds) due(renewBefore Millis) map[string]runningHold {
	r.mu.Lock()
	defer r.mu.Unlock()
	due := map[string]runningHold{}
	for handle, hold := range r.holds {
		if hold.overdue || hold.abandoned != nil || hold.until < renewBefore {
			due[handle] = *hold
		}
	}
	return due
}

func (r *runningHolds) forgetAbandoned(handle string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if hold := r.holds[handle]; hold != nil && hold.abandoned != nil {
		delete(r.holds, handle)
	}
}
