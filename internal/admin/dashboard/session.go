package dashboard

import (
	"crypto/rand"
	"net/http"
	"time"

	"github.com/masu/masu"
)

const (
	// sessionNote is the kind of the notes that stand for sessions, so that signing out holds on every node.
	// They are keyed by a signature of the cookie: a backup signs nobody in, and a new key signs everybody out.
	sessionNote   = "session"
	sessionCookie = "masu_session"
	sessionLasts  = 12 * time.Hour
)

// resume finds out whether the visit is an operator's.
func (d *dashboard) resume(v *visit) error {
	if d.Gate.CheckBearer(v.r, v.Now) == Admitted {
		v.SignedIn = true
	} else if cookie, absent := v.r.Cookie(sessionCookie); absent == nil {
		note, err := d.Store.Note(v.r.Context(), sessionNote, d.Gate.key.sign("session", cookie.Value))
		if err != nil {
			return err
		}
		v.session, v.SignedIn = cookie.Value, note.Version > 0 && v.Now.Before(note.Expires.Time())
	}
	if v.SignedIn {
		v.FormToken = d.Gate.key.sign("form", v.session)
	}
	return nil
}

func (d *dashboard) showSignIn(v *visit) error {
	if ticket := v.page.Query().Get("ticket"); ticket != "" {
		if d.Gate.key.issued(ticket, v.Now) {
			return d.begin(v)
		}
		v.Problem = "That sign-in link has expired."
	}
	return v.show("signin", nil)
}

func (d *dashboard) signIn(v *visit) error {
	switch d.Gate.check(v.r, v.r.PostFormValue("key"), v.Now) {
	case Admitted:
		return d.begin(v)
	case LockedOut:
		v.Problem = "Too many wrong keys were tried. Wait a minute, then try again."
		return v.render(http.StatusTooManyRequests, "signin", nil)
	default:
		v.Problem = "That is not the admin key."
		return v.render(http.StatusForbidden, "signin", nil)
	}
}

func (d *dashboard) begin(v *visit) error {
	session := rand.Text()
	note := masu.Note{Kind: sessionNote, Key: d.Gate.key.sign("session", session), Value: []byte("1"), Expires: masu.Millis(v.Now.Add(sessionLasts).UnixMilli())}
	if _, err := d.Store.PutNote(v.r.Context(), note); err != nil {
		return err
	}
	v.setCookie(sessionCookie, session, sessionLasts)
	return v.redirect(localPath(v.page.Query().Get("next")))
}

func (d *dashboard) signOut(v *visit) error {
	if _, err := d.Store.PutNote(v.r.Context(), masu.Note{Kind: sessionNote, Key: d.Gate.key.sign("session", v.session), Version: 1}); err != nil {
		return err
	}
	v.setCookie(sessionCookie, "", -time.Second)
	return v.redirect("/signin")
}
