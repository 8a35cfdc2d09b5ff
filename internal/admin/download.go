package admin

import (
	"io"
	"net/http"
	"time"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/admin/input"
	"github.com/masu/masu/internal/admin/report"
	"github.com/masu/masu/internal/backup"
)

// stallTimeout keeps a reader that has stopped from holding the store's snapshot open for ever.
const stallTimeout = 5 * time.Minute

func (a *api) export(w http.ResponseWriter, r *http.Request) error {
	query, err := readQuery(r, "from", "to", "user")
	if err != nil {
		return err
	}
	zone := a.Limiter.Now().Location()
	from, to, err := input.Span(query.Get("from"), query.Get("to"), zone)
	if err != nil {
		return err
	}
	days := masu.TallyQuery{View: masu.ByDay, From: masu.HourOf(from.In(zone)).Day(), To: masu.HourOf(to.In(zone).Add(-time.Nanosecond)), User: query.Get("user")}
	if days.User != "" {
		if _, err := a.Limiter.User(r.Context(), days.User); err != nil {
			return err
		}
	}
	return a.download(w, r, "text/csv; charset=utf-8", ".csv", func(file io.Writer) error {
		return report.WriteCSV(file, a.Store.Tallies(r.Context(), days))
	})
}

func (a *api) backup(w http.ResponseWriter, r *http.Request) error {
	if _, err := readQuery(r); err != nil {
		return err
	}
	a.flush(r.Context())
	return a.download(w, r, "application/zstd", ".masu.zst", func(file io.Writer) error {
		_, err := backup.Write(r.Context(), file, a.Store, nil)
		return err
	})
}

// download streams a file. After a failure partway it cuts the connection, so that nobody takes half a file for the whole.
func (a *api) download(w http.ResponseWriter, r *http.Request, contentType, extension string, write func(io.Writer) error) error {
	file := &attachment{w: w, contentType: contentType, name: "masu-" + a.Limiter.Now().Format(time.DateOnly) + extension}
	defer file.setDeadline(time.Time{})
	err := write(file)
	if err != nil && file.begun {
		a.Logger.WarnContext(r.Context(), "a download was cut short", "file", file.name, "error", err)
		panic(http.ErrAbortHandler)
	}
	return err
}

// attachment sends its headers only with its first bytes, so that an early failure gets a proper answer.
type attachment struct {
	w                 http.ResponseWriter
	contentType, name string
	begun             bool
}

func (f *attachment) Write(data []byte) (int, error) {
	if !f.begun {
		f.begun = true
		f.w.Header().Set("Content-Type", f.contentType)
		f.w.Header().Set("Content-Disposition", `attachment; filename="`+f.name+`"`)
	}
	f.setDeadline(time.Now().Add(stallTimeout))
	return f.w.Write(data)
}

func (f *attachment) setDeadline(at time.Time) {
	_ = http.NewResponseController(f.w).SetWriteDeadline(at) // A writer with no connection cannot stall.
}
