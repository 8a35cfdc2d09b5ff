package masu

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// Settle ends a hold at what the call really used, which may be more than was held.
// It also corrects a hold that has expired.
//
// If the store fails, the limiter keeps trying for the holds that it renews.
func (l *Limiter) Settle(ctx context.Context, hold string, spend Spend) (Decision, error) {
	if err := spend.check(); err != nil {
		return Decision{}, err
	}
	return l.change(ctx, hold, Change{To: Settled, Spend: spend}, keepEnded)
}

// Release ends a hold and gives everything back. It also forgives a hold that has expired.
func (l *Limiter) Release(ctx context.Context, hold string) (Decision, error) {
	return l.change(ctx, hold, Change{To: Released}, keepEnded)
}

// Extend makes an open hold last until ttl from now.
func (l *Limiter) Extend(ctx context.Context, hold string, ttl time.Duration) (Decision, error) {
	if err := checkTTL(ttl); err != nil {
		return Decision{}, err
	}
	return l.change(ctx, hold, Change{To: Open}, cmp.Or(ttl, l.options.Lease))
}

// Hold reads a hold, which is remembered for a day after it ends.
func (l *Limiter) Hold(ctx context.Context, hold string) (Hold, error) {
	user, id, err := parseHandle(hold)
	if err != nil {
		return Hold{}, err
	}
	found, err := l.store.Holds(ctx, HoldQuery{User: user, ID: id, Limit: 1})
	if err != nil || len(found) == 0 {
		return Hold{}, cmp.Or(err, ErrUnknownHold)
	}
	return found[0], nil
}

// change moves a hold, which is then to last for the given time.
func (l *Limiter) change(ctx context.Context, handle string, c Change, lasts time.Duration) (Decision, error) {
	var err error
	if c.User, c.ID, err = parseHandle(handle); err != nil {
		return Decision{}, err
	}
	c.Now = millis(l.options.Now())
	c.Until = c.Now.add(lasts)
	ctx = context.WithoutCancel(ctx)
	ends := c.To == Settled || c.To == Released
	if ends {
		l.running.end(handle, &c)
	}
	receipt, err := l.store.Change(ctx, &c)
	if err != nil {
		l.running.update(handle, func(hold *runningHold) { hold.overdue = hold.ending != nil })
		return Decision{}, err
	}
	var own *runningHold
	if ends {
		own = l.running.remove(handle)
	}
	if receipt.Outcome == Missing {
		return Decision{}, ErrUnknownHold
	}

	hold := receipt.Hold
	d, call := l.standingAfter(ctx, receipt, own)
	d.Hold, d.State, d.Reserved, d.Repeated = handle, hold.State, hold.Amounts, receipt.Outcome == Repeated
	// A hold of this process's that seems repeated was ended by a step that the store resent.
	if c.To != Open && (!d.Repeated || own != nil) && l.options.Observe != nil {
		l.options.Observe(Event{Decision: d, Model: call.Model, Provider: call.Provider, Metadata: call.Metadata, Ended: true, Spend: hold.Spend})
	}
	return d, nil
}

// standingAfter reports the limits after a change. It asks the store again only if the receipt's
// balances are not those of the call's limits as they are now.
func (l *Limiter) standingAfter(ctx context.Context, receipt Receipt, own *runningHold) (Decision, *Call) {
	hold := receipt.Hold
	var call *Call
	switch {
	case own == nil || own.terms == nil:
		call = callOf(hold)
	case receipt.Outcome == Applied:
		return standing{own.terms, receipt.Balances}.decision(), &own.call
	default:
		call = &own.call
	}
	t := l.book.Load().termsFor(call, hold.User, l.cachedRecord(hold.User), l.options.Now(), false)
	sameWindow := func(a, b Counter) bool { return a.Slot == b.Slot && a.Ceiling == b.Ceiling }
	if receipt.Outcome == Applied && sameCounters(t.counters, hold.Counters) && slices.EqualFunc(t.counters, hold.Counters, sameWindow) {
		return standing{t, receipt.Balances}.decision(), call
	}
	d, err := l.usage(ctx, call, hold.User, false)
	if err != nil {
		// The change itself has landed, and must be reported as such.
		d = Decision{User: hold.User, Plan: hold.Plan}
	}
	d.Refusal = nil
	return d, call
}
