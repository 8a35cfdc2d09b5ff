package embedded

import (
	"bytes"
	"context"

	"github.com/masu/masu"
	"github.com/masu/masu/store/internal/book"
)

type noteKey struct{ kind, key string }

func (k noteKey) stored() []byte { return pairKey(nil, notes, k.kind, k.key) }

func decodeNote(key, value []byte) (masu.Note, error) {
	r := book.Reader{Rest: value}
	note := masu.Note{Version: r.Int(), Expires: masu.Millis(r.Int()), Value: bytes.Clone(r.Bytes())}
	note.Kind, note.Key = splitPairKey(key)
	return note, r.Err()
}

// findNote needs the lock, and may let go of it to read the disk.
func (s *Store) findNote(key noteKey) (masu.Note, error) {
	stored := key.stored()
	value, err := s.readRow(stored)
	if err != nil || len(value) == 0 {
		return masu.Note{Kind: key.kind, Key: key.key}, err
	}
	return decodeNote(stored, value)
}

// loadFor loads what saveNote needs: an account repeats its record's version, to spare each call a read.
func (t *step) loadFor(note *masu.Note) (err error) {
	if note.Kind == masu.RecordNote {
		_, err = t.load(book.Key{Name: note.Key})
	}
	return err
}

func (t *step) saveNote(note masu.Note) {
	if key := (noteKey{note.Kind, note.Key}).stored(); len(note.Value) == 0 {
		note.Version = 0
		t.store.writing().delete(key)
	} else {
		t.store.writing().set(key, book.AppendText(book.AppendInts(nil, note.Version, int64(note.Expires)), note.Value))
	}
	if note.Kind == masu.RecordNote {
		a := t.account(book.Key{Name: note.Key})
		a.RecordVersion = note.Version
		t.store.save(a)
	}
}

// Note implements masu.Store.
func (s *Store) Note(_ context.Context, kind, key string) (note masu.Note, err error) {
	err = s.do(func(*step) (bool, error) {
		note, err = s.findNote(noteKey{kind, key})
		_, mayBeUnsynced := s.recent(noteKey{kind, key}.stored())
		return mayBeUnsynced, err
	})
	return note, err
}

// PutNote implements masu.Store.
func (s *Store) PutNote(_ context.Context, note masu.Note) (written bool, err error) {
	err = s.do(func(t *step) (bool, error) {
		if err := t.loadFor(&note); err != nil {
			return false, err
		}
		stored, err := s.findNote(noteKey{note.Kind, note.Key})
		if written = err == nil && stored.Version == note.Version; written {
			note.Version++
			t.saveNote(note)
		}
		return true, err
	})
	return written && err == nil, err
}

// Notes implements masu.Store.
func (s *Store) Notes(_ context.Context, kind, after string, limit int) (found []masu.Note, err error) {
	if err := s.beginScan(tables(notes)); err != nil {
		return nil, err
	}
	defer s.busy.Done()
	bounds := within(pairKey(nil, notes, kind, "")...)
	bounds.LowerBound = append(pairKey(nil, notes, kind, after), 0)
	err = scan(s.db, bounds, func(key, value []byte) error {
		if len(found) >= limit {
			return errStop
		}
		note, err := decodeNote(key, value)
		found = append(found, note)
		return err
	})
	return found, err
}
