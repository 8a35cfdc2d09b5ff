package reply

import (
	"cmp"
	"net/http"

	"github.com/masu/masu"
)

// The codes of refusals that are not the limiter's own.
const (
	BadRequest       masu.Code = "bad_request"
	Unauthenticated  masu.Code = "unauthenticated"
	UnknownRoute     masu.Code = "unknown_route"
	UnknownHold      masu.Code = "unknown_hold"
	MethodNotAllowed masu.Code = "method_not_allowed"
	RequestTimeout   masu.Code = "request_timeout"
	HoldEnded        masu.Code = "hold_ended"
	KeyInUse         masu.Code = "idempotency_key_in_use"
	KeyReused        masu.Code = "idempotency_key_reused"
	AnswerGone       masu.Code = "idempotency_reply_gone"
	TooLarge         masu.Code = "too_large"
	InternalError    masu.Code = "internal_error"
	UpstreamFailed   masu.Code = "upstream_failed"
	UpstreamTimeout  masu.Code = "upstream_timeout"
	Overloaded       masu.Code = "overloaded"
	StoreUnavailable masu.Code = "store_unavailable"
)

// codes says how each refusal is sent. One that is not listed is a 400.
var codes = map[masu.Code]struct {
	status int
	// transient is set if the same call may pass in a moment.
	transient bool
	// japanese is for the failures that an end user may be shown, and that the limiter does not word.
	japanese string
}{
	masu.LimitReached: {status: http.StatusTooManyRequests},
	masu.LimitBusy:    {status: http.StatusTooManyRequests, transient: true},
	masu.Forbidden:    {status: http.StatusForbidden},

	Unauthenticated:  {status: http.StatusUnauthorized},
	UnknownRoute:     {status: http.StatusNotFound},
	UnknownHold:      {status: http.StatusNotFound},
	MethodNotAllowed: {status: http.StatusMethodNotAllowed},
	RequestTimeout:   {status: http.StatusRequestTimeout, transient: true},
	HoldEnded:        {status: http.StatusConflict},
	KeyInUse:         {status: http.StatusConflict, transient: true},
	KeyReused:        {status: http.StatusUnprocessableEntity},
	AnswerGone:       {status: http.StatusConflict},
	TooLarge:         {status: http.StatusRequestEntityTooLarge},
	InternalError:    {status: http.StatusInternalServerError},
	StoreUnavailable: {status: http.StatusServiceUnavailable, transient: true},
	Overloaded: {
		status: http.StatusServiceUnavailable, transient: true,
		japanese: "ただいま混み合っています。少し待ってからもう一度お試しください。",
	},
	UpstreamFailed: {
		status: http.StatusBadGateway, transient: true,
		japanese: "AI サービスに接続できませんでした。少し待ってからもう一度お試しください。",
	},
	UpstreamTimeout: {
		status: http.StatusGatewayTimeout, transient: true,
		japanese: "AI サービスから時間内に応答がありませんでした。もう一度お試しください。",
	},
}

// Status gives the HTTP status of a refusal.
func Status(code masu.Code) int { return cmp.Or(codes[code].status, http.StatusBadRequest) }
