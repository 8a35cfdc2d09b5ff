package masu

import (
	"context"
	"errors"
	"time"
)

const (
	// keepEnded is how long an ended hold is remembered, so that repeats count once.
	keepEnded = 24 * time.Hour
	// A waiting call looks again after firstPause, and then ever less often.
	firstPause, longestPause = 5 * time.Millisecond, 100 * time.Millisecond
)

// admission is one call on its way to a decision. Each round makes terms and a bid from what is known,
// and puts them to the store. Most calls take one round; a refusal brings the balances for another.
type admission struct {
	limiter *Limiter
	call    Call
	user    string
	// state is Open to reserve, and Settled to consume.
	state  HoldState
	record *record
	quote  *Quote
	memo   memo

	// seen is the store's last answer. Until there is one, the user is taken to have used nothing.
	seen standing
	// retries counts the released holds of the call's idempotency key.
	retries       int
	waited, pause time.Duration
}

func (l *Limiter) admit(ctx context.Context, call Call, state HoldState) (Decision, error) {
	if err := l.complete(ctx, &call); err != nil {
		return Decision{}, err
	}
	a := admission{limiter: l, call: call, user: call.UserID(), state: state}
	a.record, a.memo = l.cachedRecord(a.user), newMemo(&call)
	d, err := a.decide(ctx)
	if err == nil && call.Quote != nil && d.Refusal != nil && d.Refusal.Code == LimitReached {
		d, err = a.fallBack(ctx, d)
	}
	if err == nil && !d.Repeated && l.options.Observe != nil {
		event := Event{Decision: d, Model: a.call.Model, Provider: call.Provider, Metadata: call.Metadata}
		if d.State == Settled {
			event.Spend = a.call.spend()
		}
		l.options.Observe(event)
	}
	return d, err
}

// fallBack tries the plan's cheaper model. If that cannot even be judged, the first refusal stands.
func (a *admission) fallBack(ctx context.Context, refused Decision) (Decision, error) {
	asked := a.call.Model
	fallback := a.seen.plan.fallbackFor(asked)
	if fallback == "" {
		return refused, nil
	}
	a.call.Model, a.memo.Fallback, a.quote, a.seen = fallback, fallback, nil, standing{}
	d, err := a.decide(ctx)
	if errors.Is(err, ErrInvalid) || (d.Refusal != nil && d.Refusal.Limit == "") {
		a.call.Model = asked
		return refused, nil
	}
	return d, err
}

func (a *admission) decide(ctx context.Context) (Decision, error) {
	if a.call.Quote != nil {
		quote, err := a.call.Quote(a.call.Model)
		if err != nil {
			return Decision{}, invalid("%v", err)
		}
		a.quote = &quote
	}
	for {
		if err := ctx.Err(); err != nil {
			return Decision{}, err
		}
		if d, done, err := a.round(ctx); done || err != nil {
			return d, err
		}
	}
}

func (a *admission) round(ctx context.Context) (d Decision, done bool, err error) {
	book, now := a.limiter.book.Load(), a.limiter.options.Now()
	t := book.termsFor(&a.call, a.user, a.record, now, false)
	a.applyQuote(t)
	expected := standing{terms: t}
	if a.seen.terms != nil && sameCounters(a.seen.counters, t.counters) {
		expected.balances = a.seen.balances
	}
	b, recount := a.bid(expected)

	r := a.reservation(t, b, now.In(book.zone))
	// Even a barred call asks the store, which may know a newer record.
	r.Read = t.barred != nil || recount
	// Once a step is sent, giving up on it would leave its outcome unknown.
	receipt, err := a.limiter.store.Reserve(context.WithoutCancel(ctx), r)
	if err != nil {
		a.limiter.abandon(r, &a.call, err)
		return d, true, err
	}
	a.seen = standing{t, receipt.Balances}
	switch receipt.Outcome {
	case Stale:
		a.record, err = a.limiter.cacheRecord(a.user, receipt.Record)
		a.seen = standing{}
		return d, false, err
	case Repeated:
		return a.repeated(receipt.Hold, r, b)
	case Applied:
		return a.admitted(&r.Hold, b), true, nil
	default:
	}
	if refusal := a.refused(ctx); refusal != nil {
		d = a.seen.decision()
		d.Refusal = refusal
		return d, true, nil
	}
	return d, false, nil
}

// applyQuote bars a call that a money limit could not hold.
func (a *admission) applyQuote(t *terms) {
	switch {
	case a.quote == nil || t.barred != nil || !t.enforces(USD):
	case a.quote.Unpriced:
		t.barred = &Refusal{Code: UnpricedModel, phrase: saysUnpriced, subject: a.call.Model}
	case a.quote.Unbounded && t.plan.HostedToolsHold == 0:
		t.barred = &Refusal{Code: UnboundedCost, phrase: saysUnbounded}
	case a.quote.Unbounded:
		t.bind(hostedToolsRule, hostedToolsRule.counter, timeless(Never), false)
	}
}

// bid works out what to ask of the store, and whether the input should first be counted properly.
func (a *admission) bid(s standing) (b bid, recount bool) {
	if a.quote != nil {
		sizer := newSizer(*a.quote, s.plan)
		free, alone := s.free()
		b = sizer.bid(free, alone)
		recount = sizer.recountHelps(b, free, alone)
		if !s.enforces(USD) && !s.enforces(Tokens) {
			b.outputCap = 0
		}
	} else {
		b.amounts = a.call.spend().Amounts()
		b.need = b.amounts
		if a.state == Open {
			// A hold that names no amount may still be settled at one, so some must be left.
			b.amounts[Concurrent] = 1
			b.need = Amounts{1, max(b.need[USD], 1), max(b.need[Tokens], 1), 1}
		}
		b.least = b.need
	}
	for i := range s.bindings {
		if limit := &s.bindings[i]; limit.limit == 0 && !limit.Shadow {
			b.need[limit.Unit], b.least[limit.Unit] = max(b.need[limit.Unit], 1), max(b.least[limit.Unit], 1)
		}
	}
	for unit, amount := range b.amounts {
		b.amounts[unit] = min(amount, MaxAmount)
	}
	return b, recount
}

func (a *admission) reservation(t *terms, b bid, now time.Time) *Reservation {
	r := &Reservation{Need: b.need, Fresh: a.call.IdempotencyKey == "", RecordVersion: a.record.version, Now: millis(now)}
	r.Hold = Hold{
		User: a.user, Plan: t.plan.name, State: a.state, Started: r.Now, Hour: HourOf(now),
		Amounts: b.amounts, Spend: Spend{Model: a.call.Model}, Counters: t.counters,
	}
	switch {
	case a.state == Settled:
		r.Hold.Until, r.Hold.Spend = r.Now.add(keepEnded), a.call.spend()
	case a.call.TTL > 0:
		r.Hold.Until = r.Now.add(a.call.TTL)
	default:
		r.Hold.Until = r.Now.add(a.limiter.options.Lease)
	}
	if r.Fresh {
		r.Hold.ID = newHoldID(r.Now)
	} else {
		r.Hold.ID = keyedHoldID(a.call.IdempotencyKey, a.state, a.retries)
	}
	if !r.Fresh || a.call.TTL > 0 {
		a.memo.OutputCap = b.outputCap
		r.Hold.Memo = a.memo.encode()
	}
	return r
}

func (a *admission) admitted(hold *Hold, b bid) Decision {
	d := a.seen.decision()
	d.markShadows(b.amounts, b.least)
	d.State, d.Reserved, d.OutputCap, d.Fallback = hold.State, hold.Amounts, b.outputCap, a.memo.Fallback
	if a.state == Open {
		d.Hold = hold.Handle()
		if a.call.TTL == 0 {
			a.limiter.running.add(d.Hold, &runningHold{terms: a.seen.terms, call: a.call, until: hold.Until})
		}
	}
	if a.call.IdempotencyKey != "" {
		a.limiter.answers.Add(a.memo.Attempt, d)
	}
	return d
}

// refused decides what follows a refusal by the store. It returns nil if another round may do better.
func (a *admission) refused(ctx context.Context) *Refusal {
	if a.seen.barred != nil {
		return a.seen.barred
	}
	b, recount := a.bid(a.seen)
	if recount {
		if !a.quote.Recount(ctx) {
			a.quote.Recount = nil
		}
		return nil
	}
	refusal := a.seen.obstacle(b.need, b.least)
	if refusal == nil || !a.worthWaiting(refusal) {
		return refusal
	}
	a.pause = min(max(2*a.pause, firstPause), longestPause)
	a.waited += a.pause
	// The next bid aims high again, since much may have been given back.
	a.seen.balances = nil
	select {
	case <-time.After(a.pause):
	case <-ctx.Done():
	}
	return nil
}

// worthWaiting is true when running calls hold upper bounds, most of which they will soon give back.
func (a *admission) worthWaiting(r *Refusal) bool {
	return r.Code == LimitBusy && (r.Unit == USD || r.Unit == Tokens) &&
		a.quote != nil && a.call.TTL == 0 && a.waited < a.limiter.options.Wait
}

func sameCounters(a, b []Counter) bool {
	if len(a) != len(b) {
		return false
	}
	for i := range a {
		if a[i].Name != b[i].Name || a[i].Shared != b[i].Shared {
			return false
		}
	}
	return true
}
