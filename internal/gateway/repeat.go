package gateway

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/reply"
)

// The reply to a call with an Idempotency-Key is saved as a note, for a repeat on any node.
// That only spares callers a 409: what keeps a key to one call and one count is the limiter.
const (
	replyNote     = "reply"
	savedFor      = 24 * time.Hour
	maxSavedReply = 1 << 20
	// maxGathering bounds the replies that running calls have in memory.
	maxGathering = 64 << 20
)

type savedReply struct {
	Status int         `json:"status"`
	Header http.Header `json:"header"`
	Body   []byte      `json:"body"`
}

// keyCall gives a call its Idempotency-Key, if it has one, and a digest of the whole request.
func (c *call) keyCall(ask *masu.Call) {
	if ask.IdempotencyKey = c.r.Header.Get("Idempotency-Key"); ask.IdempotencyKey == "" {
		return
	}
	hash := sha256.New()
	// An end user and the application's server are shown different replies.
	fmt.Fprintf(hash, "%q %t %s %q %q %q ", ask.IdempotencyKey, c.caller.App, c.r.Method, c.up.name, c.path, c.query)
	hash.Write(c.body.bytes)
	c.digest = hash.Sum(nil)
	ask.Digest = string(c.digest)
}

// replyCipher is keyed by the request, of which the store has only a further hash.
// So neither the store nor a backup shows a reply to anyone who lacks its key and prompt.
func (c *call) replyCipher() cipher.AEAD {
	block, _ := aes.NewCipher(c.digest) // A digest has the length of a key.
	sealer, _ := cipher.NewGCMWithRandomNonce(block)
	return sealer
}

func (c *call) beginSaving(response *http.Response) {
	if c.digest != nil {
		c.saving = &savedReply{Status: response.StatusCode, Header: http.Header{}}
		c.relayHeader(c.saving.Header, response.Header)
	}
}

// gather adds to the reply that is being saved, or gives up on one that does not fit.
func (c *call) gather(more []byte) {
	if c.saving == nil {
		return
	}
	c.saving.Body = append(c.saving.Body, more...)
	if c.g.gathering.Add(int64(len(more))) > maxGathering || len(c.saving.Body) > maxSavedReply {
		c.endSaving()
	}
}

func (c *call) endSaving() {
	if c.saving != nil {
		c.g.gathering.Add(-int64(len(c.saving.Body)))
		c.saving = nil
	}
}

// saveReply comes before the settlement, so that a repeat which finds the call ended also finds its reply.
func (c *call) saveReply() {
	if c.saving == nil {
		return
	}
	defer c.endSaving()
	plain, err := json.Marshal(c.saving, jsontext.AllowInvalidUTF8(true))
	if err == nil {
		err = c.shelve(c.replyCipher().Seal(nil, nil, plain, nil))
	}
	if err != nil {
		c.log("the reply could not be saved, so a repeat of the call will be refused", err)
	}
}

// shelve writes a reply to the store, and removes those that must make way for it.
func (c *call) shelve(sealed []byte) error {
	ctx, store, now := context.WithoutCancel(c.ctx), c.g.options.Store, c.g.options.Limiter.Now()
	note := masu.Note{Kind: replyNote, Key: noteKey(c.decision.Hold), Value: sealed, Expires: masu.Millis(now.Add(savedFor).UnixMilli())}
	var writes errgroup.Group
	writes.SetLimit(noteSteps)
	writes.Go(func() error {
		_, err := store.PutNote(ctx, note)
		return err
	})
	var failed atomic.Bool
	for _, key := range c.g.shelf.add(shelved{note.Key, len(sealed), note.Expires}, masu.Millis(now.UnixMilli())) {
		writes.Go(func() error {
			// A store that is down must not hold up the reply once for each removal.
			if failed.Load() {
				return nil
			}
			// A reply is written once, so its version is 1.
			if _, err := store.PutNote(ctx, masu.Note{Kind: replyNote, Key: key, Version: 1}); err != nil && !failed.Swap(true) {
				c.log("old replies could not be removed, and stay until they expire", err)
			}
			return nil
		})
	}
	return writes.Wait()
}

// replay answers a repeat with the first call's reply.
func (c *call) replay(d masu.Decision) error {
	c.body.release()
	if d.State == masu.Open {
		return refusal(reply.KeyInUse, "the first call with this idempotency key is still running")
	}
	note, err := c.g.options.Store.Note(c.r.Context(), replyNote, noteKey(d.Hold))
	if err != nil {
		return err
	}
	var saved savedReply
	plain, err := c.replyCipher().Open(nil, nil, note.Value, nil)
	if err != nil || json.Unmarshal(plain, &saved) != nil {
		return refusal(reply.AnswerGone, "the call with this idempotency key was made and counted, but its reply is not saved; use a new key to call again")
	}
	// The user may have been blocked since.
	standing, err := c.g.options.Limiter.Usage(c.r.Context(), c.caller.Call)
	if err != nil {
		return err
	}
	d.Refusal = standing.Refusal
	if err := c.accept(d); err != nil {
		return err
	}
	c.record.Replayed = true
	c.w.Header().Set("Masu-Replayed", "true")
	c.writeHeader(saved.Status, saved.Header, int64(len(saved.Body)))
	c.write(saved.Body)
	c.flush()
	return nil
}
