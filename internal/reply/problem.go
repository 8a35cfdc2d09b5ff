// Package reply writes the limiter's answers in HTTP, alike for the gateway, the decision API and
// the middleware.
package reply

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/language"

	"github.com/masu/masu"
)

// Problem is a refusal as the caller is told it. Only Code and Message are always set.
type Problem struct { //nolint:errname // It is a reply first, named as in RFC 9457.
	Code     masu.Code
	Message  string
	Limit    string
	ResetsAt time.Time
}

func (p *Problem) Error() string { return p.Message }

// Refused puts the limiter's refusal into words.
func Refused(refusal *masu.Refusal, in masu.Language) *Problem {
	return &Problem{refusal.Code, refusal.Message(in), refusal.Limit, wholeSecond(refusal.ResetsAt)}
}

// SignIn is the problem of an end user whom the app does not know.
func SignIn(in masu.Language) *Problem {
	if in == masu.Japanese {
		return &Problem{Code: Unauthenticated, Message: "ログインしてください。"}
	}
	return &Problem{Code: Unauthenticated, Message: "Please sign in."}
}

// Failed sorts an error from the limiter, or from reading a body, and translates a *Problem if it can.
// StoreUnavailable keeps its cause from the caller, so log that one.
func Failed(err error, in masu.Language) *Problem {
	if problem, ok := errors.AsType[*Problem](err); ok {
		if japanese := codes[problem.Code].japanese; japanese != "" && in == masu.Japanese {
			return &Problem{Code: problem.Code, Message: japanese}
		}
		return problem
	}
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return &Problem{Code: TooLarge, Message: "the body is larger than " + strconv.FormatInt(tooLarge.Limit, 10) + " bytes"}
	}
	switch {
	case errors.Is(err, masu.ErrInvalid):
		return &Problem{Code: BadRequest, Message: strings.ReplaceAll(err.Error(), masu.ErrInvalid.Error()+": ", "")}
	case errors.Is(err, masu.ErrUnknownHold):
		return &Problem{Code: UnknownHold, Message: "there is no such hold, or it ended more than a day ago"}
	case errors.Is(err, masu.ErrKeyReused):
		return &Problem{Code: KeyReused, Message: masu.ErrKeyReused.Error()}
	case in == masu.Japanese:
		return &Problem{Code: StoreUnavailable, Message: "現在、利用状況を確認できません。少し待ってからもう一度お試しください。"}
	}
	return &Problem{Code: StoreUnavailable, Message: "Your allowance cannot be checked just now. Please try again in a moment."}
}

// SetHeaders marks a reply as masu's own refusal, and says whether and when to try again.
func (p *Problem) SetHeaders(header http.Header, now time.Time) {
	header.Set("Masu-Refusal", string(p.Code))
	var wait time.Duration
	switch {
	case p.Code == masu.LimitReached && !p.ResetsAt.IsZero():
		wait = max(p.ResetsAt.Sub(now), time.Second)
	case codes[p.Code].transient:
		wait = time.Second
	case p.Code == Unauthenticated:
		header.Set("WWW-Authenticate", "Bearer")
	}
	if wait > 0 {
		header.Set("Retry-After", strconv.FormatInt(seconds(wait), 10))
	}
	// Some SDKs would otherwise sleep until the reset, however far away it is.
	header.Set("X-Should-Retry", strconv.FormatBool(wait > 0 && wait < time.Minute))
}

// maxAcceptLanguage is far more than any browser sends.
const maxAcceptLanguage = 256

// Language gives the language that a request prefers, or the fallback if it accepts none of masu's.
func Language(request http.Header, fallback masu.Language) masu.Language {
	accepted := request.Get("Accept-Language")
	if len(accepted) > maxAcceptLanguage {
		return fallback
	}
	tags, _, _ := language.ParseAcceptLanguage(accepted) // A malformed header gives no tags.
	for _, tag := range tags {
		base, _, _ := tag.Raw()
		if choice := masu.Language(base.String()); choice == masu.English || choice == masu.Japanese {
			return choice
		}
	}
	return fallback
}

// seconds rounds up, so that a caller who waits that long is not early.
func seconds(span time.Duration) int64 { return int64(max(span+time.Second-1, 0) / time.Second) }

func wholeSecond(at time.Time) time.Time {
	if at.Nanosecond() == 0 {
		return at
	}
	return at.Add(time.Second - time.Duration(at.Nanosecond()))
}
