package masu

import (
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"time"

	"github.com/go-json-experiment/json"
)

// AuditEntry is one change that an operator made.
type AuditEntry struct {
	At time.Time `json:"at"`
	// Action is "update", "credit", "reset" or "forgive".
	Action string `json:"action"`
	User   string `json:"user,omitzero"`
	Detail string `json:"detail,omitzero"`
}

const auditNote = "audit"

// audit logs a change that has landed. A failure to store the entry must not make it look undone.
func (l *Limiter) audit(ctx context.Context, entry AuditEntry) {
	entry.At = l.Now()
	l.options.Logger.InfoContext(ctx, "operator change", "action", entry.Action, "user", entry.User, "detail", entry.Detail)
	value, err := json.Marshal(entry)
	if err == nil {
		newestFirst := fmt.Sprintf("%019d-%.8s", math.MaxInt64-entry.At.UnixNano(), rand.Text())
		note := Note{Kind: auditNote, Key: newestFirst, Value: value, Expires: millis(entry.At).add(l.options.Retention)}
		_, err = l.store.PutNote(context.WithoutCancel(ctx), note)
	}
	if err != nil {
		l.options.Logger.ErrorContext(ctx, "the operator change is missing from the stored audit log", "error", err)
	}
}

// AuditLog lists the latest operator changes, newest first.
func (l *Limiter) AuditLog(ctx context.Context, limit int) ([]AuditEntry, error) {
	notes, err := l.store.Notes(ctx, auditNote, "", limit)
	if err != nil {
		return nil, err
	}
	entries := make([]AuditEntry, len(notes))
	for i, note := range notes {
		if err := json.Unmarshal(note.Value, &entries[i]); err != nil {
			return nil, fmt.Errorf("the audit log is damaged: %w", err)
		}
	}
	return entries, nil
}

// ExpiredHolds lists up to limit holds that started in a range of time and were charged because their lease ended.
func (l *Limiter) ExpiredHolds(ctx context.Context, from, to time.Time, limit int) ([]Hold, error) {
	return l.store.Holds(ctx, HoldQuery{State: Expired, From: millis(from), To: millis(to), Limit: limit})
}

// Forgive releases all the expired holds that started in a range of time, and says how many and how much.
// After an error, those are what it had released by then.
func (l *Limiter) Forgive(ctx context.Context, from, to time.Time) (holds int, cost Money, err error) {
	defer func() {
		if holds > 0 {
			detail := fmt.Sprintf("holds=%d usd=%s from=%s to=%s", holds, cost, from.Format(time.RFC3339), to.Format(time.RFC3339))
			l.audit(ctx, AuditEntry{Action: "forgive", Detail: detail})
		}
	}()
	for {
		expired, err := l.ExpiredHolds(ctx, from, to, holdsPage)
		if err != nil || len(expired) == 0 {
			return holds, cost, err
		}
		released, err := l.changeAll(ctx, expired, Released, keepEnded)
		for i := range expired {
			if released[i] {
				holds, cost = holds+1, addCapped(cost, expired[i].Spend.Cost)
			}
		}
		if err != nil {
			return holds, cost, err
		}
	}
}
