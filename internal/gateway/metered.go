package gateway

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/dialect"
	"github.com/masu/masu/internal/reply"
)

const (
	// countingTime is how long the provider's counting route may take before the call is judged without it.
	countingTime  = 10 * time.Second
	maxCountReply = 64 << 10
)

func (c *call) admitMetered(route dialect.Route) error {
	c.record.Route = route.Dialect.Name
	if err := c.readBody(); err != nil {
		return err
	}
	request, err := route.Scan(c.body.bytes)
	if errors.Is(err, dialect.ErrBackground) {
		if flat, inPath := c.flatRoute(); flat != nil {
			return c.admitFlat(flat, inPath)
		}
		return refusal(masu.UnboundedCost, "%v; the operator can list this route, with a price per call", err)
	} else if err != nil {
		return refusal(reply.BadRequest, "%v", err)
	}
	if err := c.checkOwner(request.Refs...); err != nil {
		return err
	}

	c.request = request
	ask := c.caller.Call
	ask.Model, ask.Quote = request.Model, c.quote
	if err := c.reserve(ask); err != nil || c.record.Replayed {
		return err
	}
	// Even the caller's own cap may have to be repeated in the field that this provider obeys.
	c.path, c.body.pieces = c.request.Rewrite(cmp.Or(c.decision.OutputCap, c.request.Cap))
	c.request.DropBody()
	return nil
}

// quote bounds the call on a model. The last model that the limiter asks about is the one that it admits.
func (c *call) quote(model string) (masu.Quote, error) {
	if model != c.request.Model {
		other, err := c.request.WithModel(model)
		if err != nil {
			return masu.Quote{}, err
		}
		c.request = other
	}
	c.model = c.settings.Prices.Lookup(c.up.Provider, model)
	c.bound = c.request.Bound(c.model, c.up.account, c.admitted)
	return masu.Quote{
		Bound: func(outputCap int64) (masu.Money, int64) { return c.bound.Cost(outputCap), c.bound.Tokens(outputCap) },
		Asked: c.request.Cap, Most: c.bound.Max, Least: c.bound.Min,
		Recount:  c.recount,
		Unpriced: !c.bound.Priced(), Unbounded: c.request.Unbounded != "",
	}, nil
}

func (c *call) recount(ctx context.Context) (more bool) {
	more = c.request.Tighten(func(path string, pieces dialect.Body) (int, []byte, error) { return c.count(ctx, path, pieces) })
	c.bound = c.request.Bound(c.model, c.up.account, c.admitted)
	return more
}

// count calls the provider's free counting route.
func (c *call) count(ctx context.Context, path string, pieces dialect.Body) (status int, body []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, countingTime)
	defer cancel()
	query, _ := url.ParseQuery(c.query) // The route has checked it.
	query.Del("alt")
	response, err := c.g.providers.Do(ctx, c.outgoing(http.MethodPost, c.up.urlOf(path, query.Encode()), pieces))
	if err != nil {
		c.log("the provider's counting route failed", err)
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(decoded(response), maxCountReply))
	return response.StatusCode, body, err
}

// charge ends the hold of a metered call by what its reply showed.
func (c *call) charge(found *dialect.Reply) {
	cut := !found.Exact && c.cutByMasu()
	switch {
	case cut && !c.request.Stream:
		// The provider may well finish, and bill, an answer of which nothing was seen.
		c.settle(c.wholeHold())
		return
	case !found.Answered && !cut:
		c.refund()
		return
	case found.Exact:
		c.up.account.Learn(c.request.Reach.Mode, found.Usage.Mode)
	}
	if c.request.Stores {
		defer c.own(found.Created)()
	}
	charge := c.request.Charge(found, c.model, c.admitted, c.decision.Reserved)
	tokens := min(min(charge.Input, masu.MaxAmount)+min(charge.Output, masu.MaxAmount), masu.MaxAmount)
	c.settle(masu.Spend{Model: charge.Model, Cost: charge.Cost, Tokens: tokens, OutputTokens: min(charge.Output, tokens), Estimated: charge.Estimated})
}

// wholeHold is the price of a flat route, and the estimate for a call of which nothing is known.
func (c *call) wholeHold() masu.Spend {
	held := c.decision.Reserved
	return masu.Spend{Cost: masu.Money(held[masu.USD]), Tokens: held[masu.Tokens], Estimated: c.request != nil}
}
