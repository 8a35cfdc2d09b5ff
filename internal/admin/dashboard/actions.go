package dashboard

import (
	"errors"
	"regexp"
	"strings"

	"golang.org/x/text/width"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/admin/input"
	"github.com/masu/masu/internal/reply"
)

// notices say what an action did. The address names one, so that a link can put no words of its own on a page.
var notices = map[string]string{
	"credit":   "The credit was added.",
	"repeated": "That credit had already been added.",
	"plan":     "The plan was changed.",
	"reset":    "Usage was reset.",
	"block":    "The user is blocked.",
	"unblock":  "The user is no longer blocked.",
	"forgive":  "The expired holds were forgiven.",
	"nothing":  "No hold in that range had expired.",
}

// confirmation is the dialog that comes before an action.
type confirmation struct{ Action, Button, Question, Outcome string }

func newConfirmation(action, button, question, outcome string) confirmation {
	return confirmation{action, button, question, outcome}
}

// finish ends a form: with a redirect, so that reloading repeats nothing, or with the page again and what was wrong.
func finish(v *visit, done string, err error, showPage func(*visit) error) error {
	if errors.Is(err, masu.ErrInvalid) {
		v.Problem = reply.Failed(err, v.Language).Message
		return showPage(v)
	}
	if err != nil {
		return err
	}
	return v.redirect(v.With("done", done))
}

// reword replaces a complaint about input, which the limiter and the API make only in English, with one that the pages translate.
func reword(err, translated error) error {
	if errors.Is(err, masu.ErrInvalid) {
		return translated
	}
	return err
}

func (d *dashboard) export(v *visit) error {
	return reword(d.Export(v.w, v.r), input.Invalid("Check the export’s days and user. The first day must not be after the last."))
}

func (d *dashboard) changeUser(v *visit) (err error) {
	ctx, id, action := v.r.Context(), v.page.Query().Get("id"), v.r.PostFormValue("do")
	switch action {
	case "credit":
		action, err = d.credit(v, id)
	case "reset":
		err = d.Limiter.Reset(ctx, id)
	case "plan", "block", "unblock":
		_, err = d.Limiter.UpdateUser(ctx, id, func(user *masu.User) error {
			if action == "plan" {
				user.Plan = v.r.PostFormValue("plan")
			} else {
				user.Blocked = action == "block"
			}
			return nil
		})
		err = reword(err, input.Invalid("That plan is not in the configuration. Choose another."))
	default:
		err = input.Invalid("There is no such action.")
	}
	return finish(v, action, err, d.showUser)
}

// thousands matches only whole groups of three, so that a decimal comma is refused rather than misread.
var thousands = regexp.MustCompile(`^[1-9]\d{0,2}(,\d{3})+(\.\d*)?$`)

func (d *dashboard) credit(v *visit, user string) (done string, err error) {
	credit := masu.Credit{ID: v.r.PostFormValue("credit_id")}
	var known bool
	if credit.Unit, known = input.Unit(v.r.PostFormValue("unit")); !known {
		return "", input.Invalid("There is no such action.")
	}
	// A Japanese keyboard often gives full-width digits.
	amount := strings.TrimSpace(width.Fold.String(v.r.PostFormValue("amount")))
	if thousands.MatchString(amount) {
		amount = strings.ReplaceAll(amount, ",", "")
	}
	if credit.Amount, err = input.Amount(credit.Unit, amount); err != nil || credit.Amount == 0 {
		return "", input.Invalid("Enter an amount above zero: a whole number for requests or tokens.")
	}
	if lastDay := v.r.PostFormValue("expires"); lastDay != "" {
		if credit.ExpiresAt, err = input.End("expires", lastDay, v.Now.Location()); err != nil || !credit.ExpiresAt.After(v.Now) {
			return "", input.Invalid("Choose a last day that has not passed.")
		}
	}
	granted, err := d.Limiter.Grant(v.r.Context(), user, credit)
	err = reword(err, input.Invalid("That amount is too large, or the user already has too many credits with different last days."))
	switch {
	case errors.Is(err, masu.ErrKeyReused):
		return "", input.Invalid("That form was already used for another credit. Please enter this one again.")
	case granted:
		return "credit", err
	}
	return "repeated", err
}

func (d *dashboard) forgive(v *visit) error {
	fromText, toText := v.r.PostFormValue("from"), v.r.PostFormValue("to")
	from, to, err := input.Span(fromText, toText, v.Now.Location())
	if err != nil || fromText == "" || toText == "" {
		return finish(v, "", input.Invalid("Choose a first day and a last day, in that order."), d.showRecords)
	}
	done := "forgive"
	forgiven, _, err := d.Limiter.Forgive(v.r.Context(), from, to)
	if forgiven == 0 {
		done = "nothing"
	}
	return finish(v, done, err, d.showRecords)
}
