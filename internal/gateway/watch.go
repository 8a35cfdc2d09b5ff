package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"
)

// watchEvery is how late a timeout may be noticed.
const watchEvery = 200 * time.Millisecond

// lastWords is how long a caller gets to read why its call was cut.
const lastWords = time.Second

// The reasons for which masu itself stops a call.
var (
	errProviderSilent = errors.New("the provider was silent for longer than the idle timeout")
	errCallerGone     = errors.New("the caller hung up")
	errShuttingDown   = errors.New("masu is shutting down")
)

// party is whom a call is waiting for.
type party int64

const (
	nobody party = iota
	sender
	reader
	provider
	parties
)

// openCalls lists the running calls. One goroutine times them all, so that no call needs a timer.
type openCalls struct {
	epoch time.Time

	mu    sync.Mutex
	calls []*call
	// drained is made when a shutdown begins, and closed when no call is left.
	drained chan struct{}
}

func (o *openCalls) clock() time.Duration { return time.Since(o.epoch) }

// await starts the time that a party has to make progress.
func (c *call) await(who party, patience time.Duration) {
	c.due.Store(int64(c.g.open.clock()+patience)/int64(parties)*int64(parties) + int64(who))
}

func (c *call) awaitNobody() { c.due.Store(int64(nobody)) }

func (o *openCalls) add(c *call, most int) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.calls) >= most || o.drained != nil {
		return false
	}
	c.place = len(o.calls)
	o.calls = append(o.calls, c)
	return true
}

func (o *openCalls) remove(c *call) {
	o.mu.Lock()
	defer o.mu.Unlock()
	last := len(o.calls) - 1
	o.calls[c.place], o.calls[last].place = o.calls[last], c.place
	o.calls[last] = nil
	o.calls = o.calls[:last]
	if last == 0 && o.drained != nil {
		close(o.drained)
	}
}

// interruptOverdue holds the lock throughout, since a ResponseWriter may not be touched once its call has returned.
func (o *openCalls) interruptOverdue() {
	o.mu.Lock()
	defer o.mu.Unlock()
	now, clock := time.Now(), int64(o.clock())
	for _, c := range o.calls {
		due := c.due.Load()
		if due == int64(nobody) || due > clock || !c.due.CompareAndSwap(due, int64(nobody)) {
			continue
		}
		switch party(due) % parties {
		case sender:
			_ = http.NewResponseController(c.w).SetReadDeadline(now)
		case reader:
			_ = http.NewResponseController(c.w).SetWriteDeadline(now)
		default:
			c.cancel(errProviderSilent)
		}
	}
}

// close refuses new calls, and gives a channel that is closed once the others have ended.
func (o *openCalls) close() <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.drained == nil {
		o.drained = make(chan struct{})
		if len(o.calls) == 0 {
			close(o.drained)
		}
	}
	return o.drained
}

func (o *openCalls) cutAll() (cut int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, c := range o.calls {
		c.cancel(errShuttingDown)
		controller := http.NewResponseController(c.w)
		_ = controller.SetReadDeadline(time.Now())
		_ = controller.SetWriteDeadline(time.Now().Add(lastWords))
	}
	return len(o.calls)
}

func (g *Gateway) watch(ctx context.Context) {
	ticker := time.NewTicker(watchEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			g.open.interruptOverdue()
		}
	}
}

// Shutdown refuses new calls and waits for the running ones, also those whose callers have hung up.
// When ctx ends it cuts the rest, waits until they are settled, and says how many there were.
func (g *Gateway) Shutdown(ctx context.Context) (err error) {
	drained := g.open.close()
	select {
	case <-drained:
	case <-ctx.Done():
		if cut := g.open.cutAll(); cut > 0 {
			err = fmt.Errorf("%d running calls were cut short and charged an estimate: %w", cut, ctx.Err())
		}
		<-drained
	}
	g.stopWatching()
	g.providers.Close()
	return err
}
