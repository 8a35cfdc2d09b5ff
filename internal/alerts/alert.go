package alerts

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"github.com/masu/masu"
)

// Alert says that a limit reached a threshold. Amounts are in the limit's unit.
type Alert struct {
	// ID differs between nodes that raise the same alert, and so tells which of them was first.
	ID        string    `json:"id"`
	At        time.Time `json:"at"`
	Threshold int       `json:"threshold"`
	// User and Plan are empty for a shared limit.
	User string `json:"user,omitzero"`
	Plan string `json:"plan,omitzero"`
	Name string `json:"name"`
	// By holds the values that split the counter, apart from the user.
	By     map[string]string `json:"by,omitempty"`
	Unit   masu.Unit         `json:"unit"`
	Limit  int64             `json:"limit"`
	Used   int64             `json:"used"`
	Credit int64             `json:"credit,omitzero"`
	// Until is when the alert may be raised again: the window's end, or a rolling window's length from now.
	Until    time.Time `json:"until"`
	ResetsAt time.Time `json:"resets_at"`
	Rolling  bool      `json:"rolling,omitzero"`
}

type pendingAlert struct {
	of    window
	alert Alert
	// queued says that the alert is in the outbox, in case the store then fails to take its claim.
	queued bool
	raised bool
}

const (
	// alertNote is the kind of the notes that say which alerts have been raised.
	alertNote = "alert"
	// storeSteps is how many notes are written at once, so that they share commits.
	storeSteps = 32
)

func newAlert(e *masu.Event, s *masu.Status, threshold int, now time.Time) Alert {
	a := Alert{
		ID: "msg_" + rand.Text(), At: now.In(s.StartsAt.Location()), Threshold: threshold,
		Name: s.Name, Unit: s.Unit, Limit: s.Limit, Used: s.Used, Credit: s.Credit,
		Until: s.StartsAt.Add(s.Length), ResetsAt: s.ResetsAt, Rolling: s.Rolling,
	}
	if s.Rolling {
		a.Until = a.Until.Add(s.Length)
	}
	if !s.Shared {
		a.User, a.Plan = e.User, e.Plan
	}
	for _, dimension := range s.By {
		if dimension == "user" {
			continue
		}
		if a.By == nil {
			a.By = map[string]string{}
		}
		a.By[dimension] = strings.ToValidUTF8(dimensionOf(e, dimension), "\uFFFD")
	}
	return a
}

func dimensionOf(e *masu.Event, dimension string) string {
	switch dimension {
	case "plan":
		return e.Plan
	case "model":
		return e.Model
	case "provider":
		return e.Provider
	}
	return e.Metadata[dimension]
}

// key is the same on every node. It begins with the window's end, so that Near reads no past windows.
func (p *pendingAlert) key() string {
	end := p.alert.Until
	if p.alert.Rolling {
		end = masu.Never.Time()
	}
	subject := fmt.Sprintf("%q%q%q%d", p.of.user, p.of.name, p.of.counter, p.of.limit)
	return fmt.Sprintf("%s/%03d/%s", timeKey(end), p.alert.Threshold, digest(subject))
}

// timeKey sorts as the time does.
func timeKey(t time.Time) string { return fmt.Sprintf("%016d", t.UnixMilli()) }

// raisePending writes the queued alerts, and puts back those that the store did not take.
func (w *Watcher) raisePending(ctx context.Context) error {
	w.raising.Lock()
	defer w.raising.Unlock()
	w.pendingMu.Lock()
	batch := w.pending
	w.pending = nil
	w.pendingMu.Unlock()

	steps, ctx := errgroup.WithContext(ctx)
	steps.SetLimit(storeSteps)
	for _, p := range batch {
		steps.Go(func() (err error) {
			if err = ctx.Err(); err == nil {
				err = w.raise(context.WithoutCancel(ctx), p)
			}
			p.raised = err == nil
			return err
		})
	}
	err := steps.Wait()

	w.pendingMu.Lock()
	defer w.pendingMu.Unlock()
	w.pending = append(slices.DeleteFunc(batch, func(p *pendingAlert) bool { return p.raised }), w.pending...)
	return err
}

// raise queues the alert before it claims it, so a crash between the two loses nothing.
// The outbox checks the claim again, so the alert of a node that lost it is never sent.
func (w *Watcher) raise(ctx context.Context, p *pendingAlert) error {
	key := p.key()
	_, standing, err := w.standingAlert(ctx, key, p.alert.At)
	if err != nil {
		return err
	}
	if standing != nil && standing.ID != p.alert.ID {
		w.lapseWith(p.of, standing)
		return nil
	}
	if !p.queued && len(w.rules.Load().endpoints) > 0 {
		if err := w.enqueue(ctx, everyEndpoint, &delivery{Alert: p.alert, Claim: key}, p.alert.At); err != nil {
			return err
		}
		p.queued = true
	}
	_, err = w.claim(ctx, key, &p.alert)
	return err
}

// standingAlert reads an alert's note, and the alert in it unless that had lapsed by the given time.
func (w *Watcher) standingAlert(ctx context.Context, key string, at time.Time) (version int64, standing *Alert, err error) {
	note, err := w.store.Note(ctx, alertNote, key)
	if err != nil || note.Version == 0 {
		return 0, nil, err
	}
	if err := json.Unmarshal(note.Value, &standing); err != nil {
		return 0, nil, fmt.Errorf("a stored alert is damaged: %w", err)
	}
	if standing.Rolling && !standing.Until.After(at) {
		standing = nil
	}
	return note.Version, standing, nil
}

// claim reports whether a is the one alert of its window and threshold. It may be repeated.
func (w *Watcher) claim(ctx context.Context, key string, a *Alert) (won bool, err error) {
	for {
		version, standing, err := w.standingAlert(ctx, key, a.At)
		if err != nil {
			return false, err
		}
		if standing != nil {
			// An alert of a later rolling window is no rival.
			return standing.ID == a.ID || (a.Rolling && !standing.At.Before(a.Until)), nil
		}
		value, err := json.Marshal(a)
		if err != nil {
			return false, err
		}
		note := masu.Note{Kind: alertNote, Key: key, Value: value, Version: version, Expires: millis(a.Until.Add(time.Hour))}
		if written, err := w.store.PutNote(ctx, note); written || err != nil {
			return written, err
		}
	}
}

// Near reads this many notes at most, however many users are near a limit.
const nearPages, nearPage = 12, 50

// Near lists alerts whose windows are still open, newest first, with only the highest for each limit.
// When there are many, it lists some of each window and threshold.
func Near(ctx context.Context, store masu.Store, now time.Time) ([]Alert, error) {
	highest := map[string]Alert{}
	after := timeKey(now) + "~"
	for range nearPages {
		notes, err := store.Notes(ctx, alertNote, after, nearPage)
		if err != nil {
			return nil, err
		}
		for _, note := range notes {
			var a Alert
			if err := json.Unmarshal(note.Value, &a); err != nil {
				return nil, fmt.Errorf("a stored alert is damaged: %w", err)
			}
			subject := note.Key[strings.LastIndexByte(note.Key, '/'):]
			if a.Until.After(now) && a.Threshold > highest[subject].Threshold {
				highest[subject] = a
			}
			after = note.Key
		}
		if len(notes) < nearPage {
			break
		}
		// A page of one window and threshold is enough of those.
		if group := after[:strings.LastIndexByte(after, '/')+1]; strings.HasPrefix(notes[0].Key, group) {
			after = group + "~"
		}
	}
	return slices.SortedFunc(maps.Values(highest), func(a, b Alert) int { return b.At.Compare(a.At) }), nil
}
