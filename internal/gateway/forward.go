package gateway

import (
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/masu/masu/internal/dialect"
	"github.com/masu/masu/internal/http1"
	"github.com/masu/masu/internal/reply"
)

// maxErrorBody bounds a provider's error, which is read whole in order to take the key out of it.
const maxErrorBody = 256 << 10

// forward makes the provider's call and relays its reply. No redirect is followed.
// It returns an error only if it has sent the caller nothing.
func (c *call) forward() error {
	if c.stopsWithCaller() {
		defer context.AfterFunc(c.r.Context(), func() { c.cancel(errCallerGone) })()
	}
	request := c.outgoing(c.r.Method, c.up.urlOf(c.path, c.query), c.body.pieces)
	// Nothing keeps the buffer while the provider thinks.
	request.Sent = func() {
		request.Body = nil
		c.body.release()
	}
	sent := time.Now()
	c.await(provider, c.up.IdleTimeout)
	response, err := c.g.providers.Do(c.ctx, request)
	c.awaitNobody()
	if err != nil {
		return c.unanswered(err)
	}
	defer response.Body.Close()
	c.record.FirstByte = time.Since(sent)
	switch status := response.StatusCode; {
	case status >= http.StatusBadRequest:
		c.relayError(response)
		return nil
	case status >= http.StatusMultipleChoices:
		// The caller would follow a redirect with its own credentials, and unmetered.
		return c.providerFailed(fmt.Errorf("the status was %d; check the upstream's url", status))
	}
	c.answered = true
	return c.relay(response)
}

func (c *call) stopsWithCaller() bool { return c.up.CancelOnHangUp || !c.holding }

func (c *call) outgoing(method string, target *url.URL, pieces dialect.Body) *http1.Request {
	return &http1.Request{Method: method, URL: target, Header: c.upstreamHeader(c.asksForStream()), Body: pieces}
}

func (c *call) asksForStream() bool { return c.request != nil && c.request.Stream }

// unanswered leaves the hold to be refunded, unless masu itself stopped a call that the provider had.
func (c *call) unanswered(err error) error {
	if c.holding && c.cutByMasu() {
		if c.request != nil {
			c.charge(new(dialect.Reply))
		} else {
			c.settle(c.wholeHold())
		}
	}
	return c.providerFailed(err)
}

func (c *call) cutByMasu() bool {
	cause := context.Cause(c.ctx)
	return errors.Is(cause, errCallerGone) || errors.Is(cause, errShuttingDown)
}

func (c *call) logFailure(err error) {
	if err = cmp.Or(context.Cause(c.ctx), err); !errors.Is(err, errCallerGone) {
		c.log("the provider's call failed", err)
	}
}

// providerFailed logs the cause, which may name the operator's hosts, and gives what the caller is told.
func (c *call) providerFailed(err error) error {
	c.logFailure(err)
	switch cause := context.Cause(c.ctx); {
	case c.cutByMasu():
		return cause
	case errors.Is(cause, errProviderSilent):
		return refusal(reply.UpstreamTimeout, "the provider did not answer in time")
	}
	return refusal(reply.UpstreamFailed, "the provider could not be reached, or its reply was cut short")
}

// relayError refunds first, so that a retry finds the allowance back.
func (c *call) relayError(response *http.Response) {
	c.refund()
	c.await(provider, c.settings.ClientTimeout)
	body, _ := io.ReadAll(io.LimitReader(decoded(response), maxErrorBody)) // Part of an error is better than none.
	c.awaitNobody()
	c.up.hideSecrets(body, shortestSecret)
	if status := response.StatusCode; status == http.StatusUnauthorized || status >= http.StatusInternalServerError {
		c.log("the provider answered with an error", fmt.Errorf("the status was %d", status))
	}
	c.writeHeader(response.StatusCode, response.Header, int64(len(body)))
	c.write(body)
	c.flush()
}

// decoded gives a reply's body without its compression. The caller always gets it so.
func decoded(response *http.Response) io.Reader {
	encoding := response.Header.Get("Content-Encoding")
	if encoding == "" || strings.EqualFold(encoding, "identity") {
		return response.Body
	}
	response.ContentLength = -1
	return &inflater{source: response.Body}
}

// inflater reads the gzip header only when it is first read from, since that too may have to be waited for.
// Any other encoding, which masu never offers, fails there.
type inflater struct {
	source io.Reader
	gzip   *gzip.Reader
}

var inflaters = sync.Pool{New: func() any { return new(gzip.Reader) }}

func (i *inflater) Read(p []byte) (n int, err error) {
	if i.source == nil {
		return 0, io.EOF
	}
	if i.gzip == nil {
		i.gzip = inflaters.Get().(*gzip.Reader)
		err = i.gzip.Reset(i.source)
	}
	if err == nil {
		n, err = i.gzip.Read(p)
	}
	if err != nil {
		inflaters.Put(i.gzip)
		i.source, i.gzip = nil, nil
	}
	return n, err
}
