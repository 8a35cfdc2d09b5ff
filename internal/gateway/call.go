package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"time"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/dialect"
	"github.com/masu/masu/internal/identity"
	"github.com/masu/masu/internal/reply"
	"github.com/masu/masu/price"
)

// call is one request, from its arrival to its settlement.
type call struct {
	g        *Gateway
	settings *settings
	w        http.ResponseWriter
	r        *http.Request
	record   Record

	// ctx outlives the caller's connection. Only cancel ends it.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// listed, place and due belong to openCalls.
	listed bool
	place  int
	due    atomic.Int64

	up          *upstream
	caller      identity.Caller
	path, query string
	upload      upload
	body        body

	// request, model and bound are set on metered routes, and creates on flat ones that may store something.
	request *dialect.Request
	model   *price.Model
	bound   dialect.Bound
	creates bool
	created []dialect.Ref

	decision masu.Decision
	admitted time.Time
	// holding is set while the decision's hold has yet to be ended, and answered once the provider has said 2xx.
	holding, answered bool
	meter             *dialect.Meter
	// digest is set if the call has an Idempotency-Key, and saving while its reply is being gathered.
	digest []byte
	saving *savedReply
	// withheld is the end of what has been read of the reply, if that may be the start of a secret.
	withheld []byte
	// gone is set once a write to the caller has failed.
	gone bool
}

func (g *Gateway) begin(w http.ResponseWriter, r *http.Request) *call {
	c := &call{g: g, settings: g.settings.Load(), w: w, r: r}
	c.record.Started, c.record.ID, c.record.Traceparent = time.Now(), w.Header().Get("Masu-Request-Id"), r.Header.Get("Traceparent")
	c.ctx, c.cancel = context.WithCancelCause(context.WithoutCancel(r.Context()))
	return c
}

// admit reads and judges the call, and leaves its path and body ready to be forwarded.
func (c *call) admit() error {
	fullPath := c.r.URL.EscapedPath()
	name, _, _ := strings.Cut(strings.TrimPrefix(fullPath, "/"), "/")
	if c.up = c.settings.upstreams[name]; c.up == nil {
		return refusal(reply.UnknownRoute, "there is no upstream named %.64q; a path begins with the name of one, as in /openai/v1/chat/completions", name)
	}
	c.record.Upstream, c.record.Provider = name, c.up.Provider
	var err error
	if c.caller, err = c.settings.Identity.Identify(c.r); err != nil {
		return err
	}
	c.record.User, c.caller.Call.Provider = c.caller.Call.UserID(), c.up.Provider
	if c.listed = c.g.open.add(c, c.settings.MaxOpenCalls); !c.listed {
		return errNoRoom
	}

	c.query = identity.CleanQuery(c.r.URL.RawQuery)
	route := c.up.api.Route(c.r.Method, strings.TrimPrefix(fullPath[1:], name), c.query)
	c.path = route.Path
	switch route.Kind {
	case dialect.Metered:
		return c.admitMetered(route)
	case dialect.Free:
		return c.admitFree(route)
	case dialect.Unsafe:
		return refusal(reply.UnknownRoute, "the path or the query has a part that the provider might read differently, such as an empty segment, an escape or a field mask")
	default:
	}
	flat, inPath := c.flatRoute()
	if flat == nil {
		return refusal(reply.UnknownRoute, "%.16s %.200s cannot be metered; the operator can list it among the upstream's routes, with a price per call", c.r.Method, c.path)
	}
	if err := c.readBody(); err != nil {
		return err
	}
	return c.admitFlat(flat, inPath)
}

// reserve asks the limiter for a hold, unless the call repeats one whose reply is saved.
func (c *call) reserve(ask masu.Call) error {
	c.record.Model = ask.Model
	if c.record.User == "" {
		return refusal(reply.BadRequest, "the user is missing; name one in the Masu-User header")
	}
	c.keyCall(&ask)
	c.admitted = c.g.options.Limiter.Now()
	d, err := c.g.options.Limiter.Reserve(c.r.Context(), ask)
	if err != nil {
		return err
	}
	if d.Repeated {
		return c.replay(d)
	}
	c.holding = d.OK()
	if err := c.accept(d); err != nil {
		return err
	}
	c.record.Model, c.record.Held = cmp.Or(d.Fallback, ask.Model), masu.Money(d.Reserved[masu.USD])
	// Nothing is owed yet for a caller who has gone, or a call that has been cut.
	return cmp.Or(context.Cause(c.ctx), c.r.Context().Err())
}

// accept takes a decision as the caller may see it, and gives its refusal, if it has one.
func (c *call) accept(d masu.Decision) error {
	if !c.caller.App {
		d = d.ForEndUser()
	}
	c.decision, c.record.Plan = d, d.Plan
	if d.Refusal != nil {
		return reply.Refused(d.Refusal, c.language())
	}
	return nil
}

// settle ends the hold. If the store fails, the limiter keeps trying, and the reply still goes out:
// the hold is durable, and covers the call.
func (c *call) settle(spend masu.Spend) {
	c.holding, c.record.Spend = false, spend
	_, err := c.g.options.Limiter.Settle(c.ctx, c.decision.Hold, spend)
	if errors.Is(err, masu.ErrInvalid) {
		// The provider named its model in a way that cannot be recorded.
		spend.Model = ""
		_, err = c.g.options.Limiter.Settle(c.ctx, c.decision.Hold, spend)
	}
	if err != nil {
		c.log("the settlement failed, and will be retried", err)
	}
}

// refund gives back the hold, if there is one.
func (c *call) refund() {
	if !c.holding {
		return
	}
	c.holding = false
	d, err := c.g.options.Limiter.Release(c.ctx, c.decision.Hold)
	if err != nil {
		c.log("the refund failed, and will be retried", err)
		return
	}
	_ = c.accept(d) // A release is never refused.
}

// end leaves nothing behind, also after a panic.
func (c *call) end() {
	panicked := recover()
	defer c.leave()
	if panicked != nil {
		c.log("the call panicked", fmt.Errorf("%v\n%s", panicked, debug.Stack()))
		if c.answered && c.holding {
			c.settle(c.wholeHold())
		}
		if c.record.Broken = c.record.Status != 0; !c.record.Broken {
			c.refuse(refusal(reply.InternalError, "masu failed to handle the call"))
		}
	}
	if c.record.Broken && c.record.Refusal == "" {
		// A reply that was cut short must not look whole.
		panic(http.ErrAbortHandler)
	}
}

func (c *call) leave() {
	c.cancel(nil)
	c.body.release()
	c.endSaving()
	if c.g.options.Observe != nil {
		c.record.Duration = time.Since(c.record.Started)
		c.g.options.Observe(&c.record)
	}
	if c.listed {
		c.g.open.remove(c)
	}
}

func (c *call) language() masu.Language { return reply.Language(c.r.Header, c.settings.Language) }

// log leaves the request's ID to the logger, which finds it in the context.
func (c *call) log(message string, err error) {
	c.g.options.Logger.WarnContext(c.ctx, message, "upstream", c.record.Upstream, "user", c.record.User, "error", err)
}
