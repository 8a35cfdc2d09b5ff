package http1

import (
	"net/url"
	"slices"
	"sync"
	"time"
)

const (
	// maxIdle is for each origin: every open call has a connection of its own, and should find one waiting next time.
	maxIdle = 4096
	// longestIdle is shorter than providers' own, so that a call is not sent down a connection as they close it.
	longestIdle = 50 * time.Second
	sweepEvery  = time.Second
)

type origin struct{ scheme, host string }

func originOf(u *url.URL) origin { return origin{u.Scheme, u.Host} }

// pool has the idle connections of each origin, the last used at the end.
type pool struct {
	mu   sync.Mutex
	idle map[origin][]*conn
	// sweeper is set while there are any.
	sweeper *time.Timer
	closed  bool
}

// take gives a connection that is still open, or nil.
func (p *pool) take(o origin) *conn {
	for {
		c := p.pop(o)
		if c == nil || c.isQuiet() {
			return c
		}
		c.close()
	}
}

func (p *pool) pop(o origin) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	conns := p.idle[o]
	last := len(conns) - 1
	if last < 0 {
		return nil
	}
	c := conns[last]
	p.idle[o] = slices.Delete(conns, last, last+1)
	return c
}

func (p *pool) put(c *conn) {
	c.idleSince = time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || len(p.idle[c.origin]) >= maxIdle {
		c.close()
		return
	}
	if p.sweeper == nil {
		p.idle, p.sweeper = map[origin][]*conn{}, time.AfterFunc(sweepEvery, p.sweep)
	}
	p.idle[c.origin] = append(p.idle[c.origin], c)
}

// sweep closes the connections that have waited too long, or that their servers have closed.
func (p *pool) sweep() {
	resting := p.takeResting()
	for o, conns := range resting {
		resting[o] = slices.DeleteFunc(conns, func(c *conn) bool {
			stale := time.Since(c.idleSince) >= longestIdle || !c.isQuiet()
			if stale {
				c.close()
			}
			return stale
		})
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	for o, conns := range resting {
		if p.idle[o] = append(conns, p.idle[o]...); len(p.idle[o]) == 0 {
			delete(p.idle, o)
		}
	}
	if p.closed {
		p.closeIdle()
	}
	if len(p.idle) == 0 {
		p.sweeper = nil
	} else {
		p.sweeper.Reset(sweepEvery)
	}
}

// takeResting takes the connections that calls have had no need of lately, so as to look at them without the lock.
func (p *pool) takeResting() map[origin][]*conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	resting := map[origin][]*conn{}
	for o, conns := range p.idle {
		n := 0
		for n < len(conns) && time.Since(conns[n].idleSince) >= sweepEvery {
			n++
		}
		resting[o] = slices.Clone(conns[:n])
		p.idle[o] = slices.Delete(conns, 0, n)
	}
	return resting
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed = true; p.sweeper != nil {
		p.sweeper.Stop()
	}
	p.closeIdle()
}

func (p *pool) closeIdle() {
	for _, conns := range p.idle {
		for _, c := range conns {
			c.close()
		}
	}
	clear(p.idle)
}
