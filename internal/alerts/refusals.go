package alerts

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/masu/masu"
)

// Reason is why some calls were refused, or would have been.
type Reason struct {
	Plan string `json:"plan,omitzero"`
	// Limit is empty if no limit was in the way, as for a blocked user.
	Limit string    `json:"limit,omitzero"`
	Code  masu.Code `json:"code"`
	// Shadow says that the calls went ahead, and that a shadow limit would have refused them.
	Shadow bool `json:"shadow,omitzero"`
}

// Count is how many calls one node refused for one reason in one hour.
type Count struct {
	Hour   masu.Hour `json:"-"`
	Reason `json:"reason"`
	Calls  int64 `json:"calls"`
}

const (
	// refusalNote is the kind of the notes that hold counts, keyed by hour and node.
	refusalNote = "refusals"
	refusalPage = 1000
	// maxReasons bounds an hour's note, since a caller can name any number of unknown plans.
	maxReasons = 500
	// longestUnsaved is how long counts wait while nothing but refusals is going on, which must leave the disk alone.
	longestUnsaved = 5 * time.Minute
	// quarter divides every zone's hours, and needs no calendar to work out.
	quarter = int64(15 * time.Minute / time.Second)
)

type refusalCounts struct {
	mu    sync.Mutex
	fresh map[freshKey]int64
	// freshSince is the time of the oldest count in fresh.
	freshSince time.Time

	// due says that the counts are worth saving now: calls are writing to the store anyway, or a save has failed.
	due atomic.Bool

	// saving guards the rest.
	saving sync.Mutex
	// node is new for each process, so a note has only one writer.
	node  string
	hours map[masu.Hour]*hourCounts
}

type freshKey struct {
	quarter int64
	Reason
}

// hourCounts are totals, not increments, so writing them twice counts nothing twice.
type hourCounts struct {
	calls map[Reason]int64
	saved bool
}

func newRefusalCounts() *refusalCounts {
	return &refusalCounts{fresh: map[freshKey]int64{}, node: rand.Text()[:10], hours: map[masu.Hour]*hourCounts{}}
}

func (r *refusalCounts) add(now time.Time, reason Reason) {
	key := freshKey{now.Unix() / quarter, reason}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.fresh) == 0 {
		r.freshSince = now
	}
	if reason.Limit == "" && len(r.fresh) >= maxReasons && r.fresh[key] == 0 {
		key.Plan = ""
	}
	r.fresh[key]++
}

// noteWrite hears that a call has written to the store.
func (r *refusalCounts) noteWrite() {
	// Reading first keeps the cores from passing the flag between them on every call.
	if !r.due.Load() {
		r.due.Store(true)
	}
}

func (r *refusalCounts) overdue(now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.fresh) > 0 && now.Sub(r.freshSince).Abs() >= longestUnsaved
}

// collect moves the fresh counts into their hours.
func (r *refusalCounts) collect(zone *time.Location) {
	r.mu.Lock()
	fresh := r.fresh
	r.fresh = map[freshKey]int64{}
	r.mu.Unlock()
	for key, calls := range fresh {
		hour := masu.HourOf(time.Unix(key.quarter*quarter, 0).In(zone))
		counts := r.hours[hour]
		if counts == nil {
			counts = &hourCounts{calls: map[Reason]int64{}}
			r.hours[hour] = counts
		}
		if key.Limit == "" && len(counts.calls) >= maxReasons && counts.calls[key.Reason] == 0 {
			key.Plan = ""
		}
		counts.calls[key.Reason] += calls
		counts.saved = false
	}
}

func (w *Watcher) saveRefusalsIfDue(ctx context.Context) error {
	if w.refusals.due.Swap(false) || w.refusals.overdue(w.options.Now()) {
		return w.saveRefusals(ctx)
	}
	return nil
}

func (w *Watcher) saveRefusals(ctx context.Context) error {
	r, zone := w.refusals, w.rules.Load().zone
	r.saving.Lock()
	defer r.saving.Unlock()
	r.collect(zone)
	// A day allows for clocks that go back, and for a change of zone.
	over := masu.HourOf(w.options.Now().In(zone).AddDate(0, 0, -1))
	for hour, counts := range r.hours {
		if !counts.saved {
			// The ledger is kept by whole months.
			expires := hour.Month().Next().Start().Time(zone).Add(w.options.Retention)
			if err := w.saveHour(ctx, fmt.Sprint(hour, "/", r.node), counts, expires); err != nil {
				r.due.Store(true)
				return err
			}
		}
		if counts.saved && hour < over {
			delete(r.hours, hour)
		}
	}
	return nil
}

func (w *Watcher) saveHour(ctx context.Context, key string, counts *hourCounts, expires time.Time) error {
	rows := make([]Count, 0, len(counts.calls))
	for reason, calls := range counts.calls {
		rows = append(rows, Count{Reason: reason, Calls: calls})
	}
	value, err := json.Marshal(rows)
	if err != nil {
		return err
	}
	stored, err := w.store.Note(ctx, refusalNote, key)
	if err != nil {
		return err
	}
	counts.saved, err = w.store.PutNote(ctx, masu.Note{Kind: refusalNote, Key: key, Value: value, Version: stored.Version, Expires: millis(expires)})
	return err
}

// Refusals reads every node's counts from the given hour on.
func Refusals(ctx context.Context, store masu.Store, from masu.Hour) ([]Count, error) {
	var all []Count
	for after := fmt.Sprint(from); ; {
		notes, err := store.Notes(ctx, refusalNote, after, refusalPage)
		if err != nil {
			return nil, err
		}
		for _, note := range notes {
			var rows []Count
			label, _, _ := strings.Cut(note.Key, "/")
			hour, err := strconv.ParseInt(label, 10, 64)
			if err := errors.Join(err, json.Unmarshal(note.Value, &rows)); err != nil {
				return nil, fmt.Errorf("the stored counts of refusals are damaged: %w", err)
			}
			for _, row := range rows {
				row.Hour = masu.Hour(hour)
				all = append(all, row)
			}
			after = note.Key
		}
		if len(notes) < refusalPage {
			return all, nil
		}
	}
}
