package gateway

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/dialect"
)

// All users share the provider's key, and so could reach what each other stored under it.
// A note for each stored object says whose it is.
const (
	ownerNote = "owner"
	// A provider keeps a response for 30 days, and most other objects until they are deleted.
	responseOwnedFor, objectOwnedFor = 31 * 24 * time.Hour, 366 * 24 * time.Hour
	// noteSteps is how many notes of one call are read or written at once.
	noteSteps = 32
)

// noteKey hides an ID, which is itself the means to fetch what it names.
func noteKey(id string) string {
	sum := sha256.Sum256([]byte(id))
	return hex.EncodeToString(sum[:16])
}

// checkOwner refuses an end user who names an object that is neither their own nor shared.
func (c *call) checkOwner(objects ...dialect.Ref) error {
	if c.caller.App || len(objects) == 0 {
		return nil
	}
	reads, ctx := errgroup.WithContext(c.r.Context())
	reads.SetLimit(noteSteps)
	for _, object := range objects {
		if object.ID == "" || slices.Contains(c.up.SharedObjects, object.ID) || ctx.Err() != nil {
			continue
		}
		reads.Go(func() error {
			note, err := c.g.options.Store.Note(ctx, ownerNote, noteKey(object.ID))
			if err == nil && string(note.Value) != c.record.User {
				// The words are the same whether or not the object exists.
				return refusal(masu.Forbidden, "%.80q is not something that you stored", object.ID)
			}
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return err
	}
	return c.r.Context().Err()
}

// own starts to record the caller as the owner of new objects, so that the writes share a commit
// with the settlement. Until they land, an end user is refused the objects.
func (c *call) own(objects []dialect.Ref) (wait func()) {
	if len(objects) == 0 || c.settings.AppOnly {
		return func() {}
	}
	var writes errgroup.Group
	writes.SetLimit(noteSteps)
	ctx := context.WithoutCancel(c.ctx)
	for _, object := range objects {
		lasts := objectOwnedFor
		if object.Kind == dialect.Response || object.Kind == dialect.Item {
			lasts = responseOwnedFor
		}
		expires := masu.Millis(c.admitted.Add(lasts).UnixMilli())
		writes.Go(func() error {
			// At version 0 the write never displaces an earlier owner.
			_, err := c.g.options.Store.PutNote(ctx, masu.Note{Kind: ownerNote, Key: noteKey(object.ID), Value: []byte(c.record.User), Expires: expires})
			return err
		})
	}
	return func() {
		if err := writes.Wait(); err != nil {
			c.log("the owner of a stored object could not be recorded, so only the application's server can use it", err)
		}
	}
}
