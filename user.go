package masu

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

// User is what an operator has set for one user. It outranks what calls and the directory say.
// Users need no record to be limited.
type User struct {
	Plan string `json:"plan,omitzero"`
	// Timezone is an IANA name.
	Timezone      string    `json:"timezone,omitzero"`
	BillingAnchor time.Time `json:"billing_anchor,omitzero"`
	Blocked       bool      `json:"blocked,omitzero"`
	// Overrides replace the amounts of the user's own limits, by name.
	Overrides map[string]Override `json:"overrides,omitempty"`
}

// Override is a user's own amount for a limit. It applies while the limit has the same unit.
type Override struct {
	Unit   Unit  `json:"unit"`
	Amount int64 `json:"amount"`
}

// record is a user's RecordNote. Once cached, it is never changed.
type record struct {
	User `json:"settings"`
	// Resets is part of the names of the user's counters, so raising it starts them afresh.
	Resets int    `json:"resets,omitzero"`
	Pools  []pool `json:"credits,omitempty"`
	// Grants maps a hash of each credit's ID to a hash of its contents.
	Grants map[string]string `json:"grants,omitempty"`
	// Writes names the latest writes, so that one whose reply was lost can be recognised.
	Writes []string `json:"writes,omitempty"`

	version int64
	zone    *time.Location
}

const rememberedWrites = 16

var noRecord = &record{}

func decodeRecord(note Note) (*record, error) {
	rec := &record{version: note.Version}
	if note.Version == 0 {
		return rec, nil
	}
	if err := json.Unmarshal(note.Value, rec); err != nil {
		return nil, fmt.Errorf("a user's record is damaged: %w", err)
	}
	if rec.Timezone != "" {
		rec.zone, _ = LoadZone(rec.Timezone) // A zone that this build lacks gives way to the service's.
	}
	return rec, nil
}

func (l *Limiter) cachedRecord(user string) *record {
	if rec, ok := l.records.Get(user); ok {
		return rec
	}
	return noRecord
}

func (l *Limiter) cacheRecord(user string, note Note) (*record, error) {
	rec, err := decodeRecord(note)
	if err == nil {
		rec.Grants, rec.Writes = nil, nil
		l.records.Add(user, rec)
	}
	return rec, err
}

func (l *Limiter) readRecord(ctx context.Context, user string) (*record, error) {
	if err := checkUser(user); err != nil {
		return nil, err
	}
	note, err := l.store.Note(ctx, RecordNote, user)
	if err != nil {
		return nil, err
	}
	return decodeRecord(note)
}

// editRecord applies edit until no other writer gets in between, and logs the entry that it returns.
// An entry with no action means that there is nothing to write.
func (l *Limiter) editRecord(ctx context.Context, user string, edit func(*record) (AuditEntry, error)) (edited bool, err error) {
	write := rand.Text()[:12]
	for entry := (AuditEntry{}); ; {
		rec, err := l.readRecord(ctx, user)
		if err != nil {
			return false, err
		}
		if !slices.Contains(rec.Writes, write) {
			if entry, err = edit(rec); err != nil || entry.Action == "" {
				return false, err
			}
			rec.Writes = append(rec.Writes[max(len(rec.Writes)-rememberedWrites+1, 0):], write)
			value, err := json.Marshal(rec)
			if err != nil {
				return false, invalid("%v", err)
			}
			written, err := l.store.PutNote(ctx, Note{Kind: RecordNote, Key: user, Value: value, Version: rec.version, Expires: Never})
			if err != nil {
				return false, err
			}
			if !written {
				continue
			}
		}
		entry.User = user
		l.audit(ctx, entry)
		return true, nil
	}
}

// User reads a user's record, which is empty if there is none.
func (l *Limiter) User(ctx context.Context, user string) (User, error) {
	rec, err := l.readRecord(ctx, user)
	if err != nil {
		return User{}, err
	}
	return rec.User, nil
}

// UpdateUser changes a user's record, for every node at once. If another change gets in between,
// update is called again.
func (l *Limiter) UpdateUser(ctx context.Context, user string, update func(*User) error) (updated User, err error) {
	_, err = l.editRecord(ctx, user, func(rec *record) (AuditEntry, error) {
		before := rec.User
		before.Overrides = maps.Clone(before.Overrides)
		if err := update(&rec.User); err != nil {
			return AuditEntry{}, err
		}
		if err := l.book.Load().checkUpdate(before, rec.User); err != nil {
			return AuditEntry{}, err
		}
		updated = rec.User
		return AuditEntry{Action: "update", Detail: updated.describe()}, nil
	})
	return updated, err
}

// Reset gives a user back the whole of each of their own limits.
// Credits, shared limits and the ledger stay as they are.
func (l *Limiter) Reset(ctx context.Context, user string) error {
	_, err := l.editRecord(ctx, user, func(rec *record) (AuditEntry, error) {
		rec.Resets++
		return AuditEntry{Action: "reset"}, nil
	})
	return err
}

// checkUpdate looks only at what changed, so that a record that names a retired plan can still be blocked.
func (book *rulebook) checkUpdate(before, after User) error {
	if after.Plan != before.Plan && after.Plan != "" && book.plans[after.Plan] == nil {
		return invalid("%.64q is not a plan; name one of %s", after.Plan, strings.Join(slices.Sorted(maps.Keys(book.plans)), ", "))
	}
	if after.Timezone != "" {
		if _, err := LoadZone(after.Timezone); err != nil {
			return err
		}
	}
	for name, override := range after.Overrides {
		if old, ok := before.Overrides[name]; ok && old == override {
			continue
		}
		if override.Unit >= unitCount || override.Amount < 0 || override.Amount > MaxLimit {
			return invalid("the override of %.64q is negative or too large", name)
		}
		if !book.hasOwnLimit(name, override.Unit) {
			return invalid("no plan has a per-user limit named %.64q that counts %s", name, override.Unit)
		}
	}
	return nil
}

func (book *rulebook) hasOwnLimit(name string, unit Unit) bool {
	for _, plan := range book.plans {
		if slices.ContainsFunc(plan.rules, func(r *rule) bool { return r.Name == name && r.Unit == unit && !r.shared }) {
			return true
		}
	}
	return false
}

// describe lists what is set, for the audit log.
func (u User) describe() string {
	var parts []string
	if u.Plan != "" {
		parts = append(parts, "plan="+u.Plan)
	}
	if u.Timezone != "" {
		parts = append(parts, "timezone="+u.Timezone)
	}
	if !u.BillingAnchor.IsZero() {
		parts = append(parts, "billing_anchor="+u.BillingAnchor.Format(time.RFC3339))
	}
	for _, name := range slices.Sorted(maps.Keys(u.Overrides)) {
		o := u.Overrides[name]
		parts = append(parts, fmt.Sprintf("%.64s.%s=%s", name, o.Unit, o.Unit.Format(o.Amount)))
	}
	return strings.Join(append(parts, fmt.Sprint("blocked=", u.Blocked)), " ")
}
