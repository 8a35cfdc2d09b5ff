package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/dialect/apis"
	"github.com/masu/masu/internal/reply"
)

var (
	errNoRoom   = refusal(reply.Overloaded, "too many calls are open, or masu is shutting down; try again in a moment")
	errNoMemory = refusal(reply.Overloaded, "too many large requests are being handled; try again in a moment")
)

func refusal(code masu.Code, format string, args ...any) error {
	return &reply.Problem{Code: code, Message: fmt.Sprintf(format, args...)}
}

// refuse gives back any hold, and answers in the error shape of the API that was called.
func (c *call) refuse(err error) {
	c.refund()
	c.body.release()
	if errors.Is(context.Cause(c.ctx), errShuttingDown) {
		err = errNoRoom
	} else if errors.Is(err, errCallerGone) || errors.Is(err, context.Canceled) {
		c.record.HungUp = true
		err = refusal(reply.RequestTimeout, "the caller stopped sending before the call was answered")
	}
	problem := reply.Failed(err, c.language())
	if _, explained := errors.AsType[*reply.Problem](err); problem.Code == reply.StoreUnavailable && !explained {
		c.log("the store failed", err)
	}
	problem.SetHeaders(c.w.Header(), c.g.options.Limiter.Now())
	c.hurryFutileRetries()

	status, api := reply.Status(problem.Code), apis.OpenAI
	if c.up != nil {
		api = c.up.api.API
	}
	shaped := apis.Problem{Status: status, Code: string(problem.Code), Message: problem.Message, Limit: problem.Limit, ResetsAt: problem.ResetsAt}
	if c.decision.Refusal != nil {
		shaped.UpgradeURL = c.decision.UpgradeURL
	}
	c.record.Refusal = problem.Code
	c.sendRefusal(status, api.ErrorBody(shaped))
}

// hurryFutileRetries is for the Vercel AI SDK, which tries twice more whatever X-Should-Retry says.
// It does obey a delay, so its user hears of the refusal at once instead of six seconds later.
func (c *call) hurryFutileRetries() {
	if header := c.w.Header(); header.Get("X-Should-Retry") == "false" && strings.Contains(c.r.UserAgent(), "ai-sdk/") {
		header.Set("Retry-After-Ms", "0")
	}
}

func (c *call) sendRefusal(status int, body []byte) {
	header, controller := c.w.Header(), http.NewResponseController(c.w)
	header.Set("Content-Type", "application/json")
	// HTTP/2 can stop one request's upload. HTTP/1 can only close the connection.
	unread := c.r.ContentLength != 0 && !c.upload.ended && c.r.ProtoMajor == 1
	if unread {
		header.Set("Connection", "close")
	}
	if !c.listed {
		_ = controller.SetWriteDeadline(time.Now().Add(c.settings.ClientTimeout))
	}
	c.decision.OutputCap, c.decision.Fallback = 0, ""
	c.writeHeader(status, nil, int64(len(body)))
	c.write(body)
	c.flush()
	if !unread {
		return
	}
	// Many clients read nothing until they have sent everything, and would see only a reset connection.
	patience := c.settings.ClientTimeout
	if !c.listed || status == http.StatusRequestTimeout || c.ctx.Err() != nil || (c.upload.received == 0 && c.r.Header.Get("Expect") != "") {
		patience = lastWords
	}
	_ = controller.SetReadDeadline(time.Now().Add(patience))
	_, _ = io.CopyN(io.Discard, c.r.Body, 4*c.settings.MaxBodyBytes)
}
