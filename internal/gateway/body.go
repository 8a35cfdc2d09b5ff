package gateway

import (
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/masu/masu/internal/dialect"
	"github.com/masu/masu/internal/reply"
)

// slowestUpload is the pace, in bytes a second, that a body must keep up once the client timeout has passed.
const slowestUpload = 16 << 10

// body is a request's body in memory.
type body struct {
	bytes  []byte
	buffer *buffer
	budget *budget
	claim  *claim
	// pieces are what is to be sent. They are not kept with the request, which lasts as long as its reply.
	pieces dialect.Body
}

// readBody reads the whole of the request's body, and undoes its compression.
func (c *call) readBody() error {
	size, limit := c.r.ContentLength, c.settings.MaxBodyBytes
	if size == 0 {
		return nil
	}
	if size > limit {
		return &http.MaxBytesError{Limit: limit}
	}
	c.upload = upload{call: c}
	var source io.Reader = &c.upload
	switch encoding := c.r.Header.Get("Content-Encoding"); strings.ToLower(encoding) {
	case "", "identity":
	case "gzip", "x-gzip":
		inflated, err := gzip.NewReader(source)
		if err != nil {
			return unreadable(err)
		}
		source, size = inflated, -1
	default:
		return refusal(reply.BadRequest, "the content encoding %.32q is not supported; send gzip or none", encoding)
	}
	if size < 0 {
		return c.readUnsized(source)
	}
	if !c.growBody(size, false) {
		return errNoMemory
	}
	c.body.bytes = c.body.bytes[:size]
	_, err := io.ReadFull(source, c.body.bytes)
	return unreadable(err)
}

// readUnsized grows its buffer as the body arrives.
func (c *call) readUnsized(source io.Reader) error {
	b, limit := &c.body, c.settings.MaxBodyBytes
	for size := int64(smallBuffer); ; size *= 8 {
		// A body waits for room only once, and then for all that it could need.
		if size >= min(largeBuffer, limit) || !c.growBody(size, true) {
			if size = limit; !c.growBody(size, false) {
				return errNoMemory
			}
		}
		for int64(len(b.bytes)) < size {
			n, err := source.Read(b.bytes[len(b.bytes):size])
			b.bytes = b.bytes[:len(b.bytes)+n]
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return unreadable(err)
			}
		}
		if size < limit {
			continue
		}
		switch _, err := io.CopyN(io.Discard, source, 1); {
		case err == nil:
			return &http.MaxBytesError{Limit: limit}
		case !errors.Is(err, io.EOF):
			return unreadable(err)
		}
		return nil
	}
}

// growBody moves the body to a larger buffer, if the budget has room for one.
func (c *call) growBody(size int64, tentative bool) bool {
	var part *claim
	if size > smallBuffer {
		part = &claim{bytes: bufferSize(size), total: c.settings.MaxBufferedBytes, tentative: tentative}
		if !c.caller.App {
			part.user = c.record.User
		}
		if c.body.claim != nil {
			part.replaces = c.body.claim.bytes
		}
		if !c.g.memory.take(c.ctx, part) {
			return false
		}
	}
	b, larger := &c.body, newBuffer(size)
	kept := larger.bytes[:copy(larger.bytes, b.bytes)]
	b.release()
	b.bytes, b.buffer, b.budget, b.claim = kept, larger, &c.g.memory, part
	return true
}

func unreadable(err error) error {
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); err == nil || tooLarge {
		return err
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return refusal(reply.RequestTimeout, "the body arrived too slowly")
	}
	return refusal(reply.BadRequest, "the body could not be read: %v", err)
}

// upload reads a request's body from a sender who may neither stall nor trickle.
type upload struct {
	call     *call
	received int64
	waited   time.Duration
	ended    bool
}

func (u *upload) Read(p []byte) (int, error) {
	c := u.call
	patience, began := c.settings.ClientTimeout, c.g.open.clock()
	c.await(sender, patience+min(time.Duration(u.received/slowestUpload)*time.Second-u.waited, 0))
	n, err := c.r.Body.Read(p)
	c.awaitNobody()
	u.waited += c.g.open.clock() - began
	u.received += int64(n)
	u.ended = errors.Is(err, io.EOF) || u.received == c.r.ContentLength
	if u.received > c.settings.MaxBodyBytes {
		return n, &http.MaxBytesError{Limit: c.settings.MaxBodyBytes}
	}
	return n, err
}

func (b *body) release() {
	if b.buffer == nil {
		return
	}
	b.buffer.free()
	if b.claim != nil {
		b.budget.giveBack(b.claim)
	}
	b.bytes, b.pieces, b.buffer, b.claim = nil, nil, nil, nil
}
