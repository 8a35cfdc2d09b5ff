package alerts

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/masu/masu"
	"github.com/masu/masu/store/embedded"
)

const secret = "whsec_bWFzdS10ZXN0LXNlY3JldC0wMTIzNDU2Nzg5"

var (
	daily   = masu.Limit{Name: "daily", Unit: masu.Requests, Amount: 10, Per: masu.PerDay}
	monthly = masu.Limit{Name: "monthly", Unit: masu.USD, Amount: int64(masu.Dollar), Per: masu.PerMonth}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// cluster is some nodes on one store and one clock, and the server that their webhooks go to.
type cluster struct {
	t        *testing.T
	store    *noteStore
	policy   masu.Policy
	settings Settings
	ahead    atomic.Int64
	log      bytes.Buffer

	status   atomic.Int64
	mu       sync.Mutex
	received []received
}

type received struct {
	header http.Header
	body   []byte
}

// noteStore counts the steps on notes, and can fail those of one kind.
type noteStore struct {
	masu.Store
	steps   atomic.Int64
	failing atomic.Value
	// diesAtWrite, if set, counts down to a write that fails, as do all after it.
	diesAtWrite atomic.Pointer[atomic.Int64]
}

func (s *noteStore) Note(ctx context.Context, kind, key string) (masu.Note, error) {
	s.steps.Add(1)
	return s.Store.Note(ctx, kind, key)
}

func (s *noteStore) PutNote(ctx context.Context, n masu.Note) (bool, error) {
	left := s.diesAtWrite.Load()
	if s.steps.Add(1); s.failing.Load() == n.Kind || (left != nil && left.Add(-1) <= 0) {
		return false, errors.New("the store is down")
	}
	return s.Store.PutNote(ctx, n)
}

func newCluster(t *testing.T, limits ...masu.Limit) *cluster {
	c := &cluster{t: t, store: &noteStore{Store: must(embedded.OpenInMemory())}}
	c.status.Store(http.StatusNoContent)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.received = append(c.received, received{r.Header, must(io.ReadAll(r.Body))})
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(int(c.status.Load()))
	}))
	t.Cleanup(func() {
		receiver.Close()
		c.store.Close()
	})
	zone := must(masu.LoadZone("Asia/Kolkata"))
	c.policy = masu.Policy{Zone: zone, Plans: map[string]masu.Plan{"free": {Limits: limits}}}
	c.settings = Settings{Zone: zone, Webhooks: []Webhook{{URL: receiver.URL + "/hidden-path", Secret: secret}}}
	return c
}

// now starts at 12:10 on 15 January 2027 in the service's zone.
func (c *cluster) now() time.Time {
	return time.Date(2027, 1, 15, 12, 10, 0, 0, c.policy.Zone).Add(time.Duration(c.ahead.Load()))
}

func (c *cluster) wait(span time.Duration) { c.ahead.Add(int64(span)) }

type node struct {
	*Watcher
	limiter *masu.Limiter
	t       *testing.T
}

// node starts a node whose background work is left to the test.
func (c *cluster) node() *node {
	n := c.runningNode()
	n.stop()
	n.stopped.Wait()
	return n
}

func (c *cluster) runningNode() *node {
	logger := slog.New(slog.NewTextHandler(&c.log, nil))
	w := must(New(c.store, c.settings, Options{Now: c.now, Logger: logger}))
	limiter := must(masu.New(c.store, c.policy, masu.Options{Now: c.now, Logger: slog.New(slog.DiscardHandler), Observe: func(e masu.Event) { w.Observe(&e) }}))
	c.t.Cleanup(func() {
		limiter.Close()
		w.Close()
	})
	return &node{w, limiter, c.t}
}

func (n *node) call(call masu.Call, times int) {
	for range times {
		must(n.limiter.Consume(n.t.Context(), call))
	}
}

// tick writes what a running node would have written by now.
func (n *node) tick() {
	if err := errors.Join(n.raisePending(n.t.Context()), n.saveRefusalsIfDue(n.t.Context())); err != nil {
		n.t.Error(err)
	}
}

// work writes everything, and makes one round of deliveries.
func (n *node) work() {
	err := n.Flush(n.t.Context())
	for _, e := range n.rules.Load().queues() {
		err = errors.Join(err, n.drain(n.t.Context(), e))
	}
	if err != nil {
		n.t.Error(err)
	}
}

func (c *cluster) take() []received {
	c.mu.Lock()
	defer c.mu.Unlock()
	taken := c.received
	c.received = nil
	return taken
}

// expect checks the events since the last check, each written as its user, limit and threshold.
func (c *cluster) expect(want ...string) {
	c.t.Helper()
	var got []string
	for _, r := range c.take() {
		var e event
		if err := json.Unmarshal(r.body, &e); err != nil {
			c.t.Fatal(err)
		}
		got = append(got, fmt.Sprint(e.Data.User, e.Data.By["team"], " ", e.Data.Name, " ", e.Data.Threshold))
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		c.t.Errorf("the webhook got %q, want %q", got, want)
	}
}
