package masu

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	tendEvery  = 500 * time.Millisecond
	firstSweep = time.Minute
	sweepEvery = time.Hour
	// upkeepSteps is how many background steps run at once, so that they share commits.
	upkeepSteps = 64
	holdsPage   = 1000
)

// abandon arranges to release a hold whose reservation failed but may have been applied.
// A caller with a key and a TTL is left its hold, which its retry will find.
func (l *Limiter) abandon(r *Reservation, call *Call, cause error) {
	if r.Hold.State == Open && !r.Read && !errors.Is(cause, ErrNotApplied) && (r.Fresh || call.TTL == 0) {
		l.running.add(r.Hold.Handle(), &runningHold{abandoned: &r.Hold, until: r.Now.add(l.options.Lease)})
	}
}

func (l *Limiter) every(ctx context.Context, interval time.Duration, work func(context.Context) error) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		err := work(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			l.options.Logger.WarnContext(ctx, "background work on the store failed, and will be retried", "error", err)
		}
		failing = err != nil
	}
}

// Tend does at once what the limiter otherwise does in the background: it retries settlements, renews
// and expires leases, and removes old data. Tests that move the clock call it.
func (l *Limiter) Tend(ctx context.Context) error {
	return errors.Join(l.tendHolds(ctx), l.sweepIfDue(ctx))
}

func (l *Limiter) tendHolds(ctx context.Context) error {
	if err := l.tendRunning(ctx); err != nil {
		return err
	}
	for {
		overdue, err := l.store.Holds(ctx, HoldQuery{State: Open, To: millis(l.options.Now()), Limit: holdsPage})
		if err != nil {
			return err
		}
		if _, err := l.changeAll(ctx, overdue, Expired, l.options.Retention); err != nil || len(overdue) < holdsPage {
			return err
		}
	}
}

// changeAll moves holds to a state, and says which of them got there. It renews this process's own
// rather than let them expire.
func (l *Limiter) changeAll(ctx context.Context, holds []Hold, to HoldState, lasts time.Duration) (moved []bool, err error) {
	moved = make([]bool, len(holds))
	steps, stepCtx := errgroup.WithContext(ctx)
	steps.SetLimit(upkeepSteps)
	for i := 0; i < len(holds) && stepCtx.Err() == nil; i++ {
		steps.Go(func() error {
			handle := holds[i].Handle()
			if to == Expired && l.running.update(handle, func(hold *runningHold) { hold.until = 0 }) {
				return l.renew(stepCtx, handle)
			}
			d, err := l.change(stepCtx, handle, Change{To: to}, lasts)
			moved[i] = d.State == to
			return ignoreUnknown(err)
		})
	}
	return moved, cmp.Or(steps.Wait(), ctx.Err())
}

func (l *Limiter) tendRunning(ctx context.Context) error {
	steps, ctx := errgroup.WithContext(ctx)
	steps.SetLimit(upkeepSteps)
	for handle, hold := range l.running.due(millis(l.options.Now()).add(l.options.Lease * 2 / 3)) {
		if ctx.Err() != nil {
			break
		}
		steps.Go(func() error {
			switch {
			case hold.abandoned != nil:
				return l.releaseAbandoned(ctx, handle, hold)
			case hold.overdue:
				_, err := l.change(ctx, handle, *hold.ending, keepEnded)
				return ignoreUnknown(err)
			}
			return l.renew(ctx, handle)
		})
	}
	return steps.Wait()
}

func (l *Limiter) renew(ctx context.Context, handle string) error {
	user, id, _ := parseHandle(handle) // The limiter made it.
	now := millis(l.options.Now())
	c := Change{User: user, ID: id, To: Open, Now: now, Until: now.add(l.options.Lease)}
	receipt, err := l.store.Change(ctx, &c)
	if err != nil {
		return err
	}
	if receipt.Outcome == Missing || receipt.Hold.State == Settled || receipt.Hold.State == Released {
		l.running.remove(handle) // Another node ended it.
	}
	l.running.update(handle, func(hold *runningHold) { hold.until = c.Until })
	return nil
}

// releaseAbandoned watches for the hold for a whole lease, since its reservation may still be on its way.
func (l *Limiter) releaseAbandoned(ctx context.Context, handle string, hold runningHold) error {
	found, err := l.Hold(ctx, handle)
	switch {
	case err == nil && memoOf(&found).Attempt == memoOf(hold.abandoned).Attempt:
		_, err = l.Release(ctx, handle)
	case err == nil || (errors.Is(err, ErrUnknownHold) && hold.until < millis(l.options.Now())):
		l.running.forgetAbandoned(handle)
	}
	return ignoreUnknown(err)
}

func ignoreUnknown(err error) error {
	if errors.Is(err, ErrUnknownHold) {
		return nil
	}
	return err
}

func (l *Limiter) sweepIfDue(ctx context.Context) error {
	l.upkeep.Lock()
	defer l.upkeep.Unlock()
	now := l.Now()
	if now.Sub(l.lastSweep).Abs() < sweepEvery {
		return nil
	}
	err := l.store.Sweep(ctx, millis(now), HourOf(now.Add(-l.options.Retention)).Month())
	if err == nil {
		l.lastSweep = now
	}
	return err
}
