package embedded_test

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/masu/masu"
	"github.com/masu/masu/store/embedded"
)

var quiet = slog.New(slog.DiscardHandler)

func limiterOn(t *testing.T, store masu.Store) *masu.Limiter {
	t.Helper()
	limiter, err := masu.New(store, masu.Policy{Plans: map[string]masu.Plan{"free": {Limits: []masu.Limit{
		{Name: "calls", Unit: masu.Requests, Amount: 1e9, Per: masu.PerDay},
		{Name: "money", Unit: masu.USD, Amount: 1e12, Per: masu.PerMonth, By: []string{}},
	}}}}, masu.Options{Logger: quiet, Now: func() time.Time { return time.Date(2027, 1, 15, 12, 0, 0, 0, time.UTC) }})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = limiter.Close() })
	return limiter
}

func call(t *testing.T, limiter *masu.Limiter, user string) error {
	t.Helper()
	d, err := limiter.Reserve(t.Context(), masu.Call{User: user, Cost: 100})
	if err == nil {
		_, err = limiter.Settle(t.Context(), d.Hold, masu.Spend{Cost: 3})
	}
	return err
}

func usage(t *testing.T, limiter *masu.Limiter, user string) (calls, money masu.Status) {
	t.Helper()
	d, err := limiter.Usage(t.Context(), masu.Call{User: user})
	if err != nil {
		t.Fatal(err)
	}
	return d.Limits[0], d.Limits[1]
}

func ledger(t *testing.T, store masu.Store, q masu.TallyQuery) (sums masu.Sums) {
	t.Helper()
	q.From, q.To, q.Month, q.Limit = 2027010100, 2027013100, 202701, masu.MaxTopUsers
	for row, err := range store.Tallies(t.Context(), q) {
		if err != nil {
			t.Fatal(err)
		}
		sums.Add(row.Sums)
	}
	return sums
}

func TestPowerLossLosesNoAcknowledgedCall(t *testing.T) {
	const users = 8
	disk := vfs.NewCrashableMem()
	live := open(t, "data", embedded.Options{FS: disk})
	limiter := limiterOn(t, live)
	var acknowledged [users]atomic.Int64
	var stop atomic.Bool
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop.Store(true)
	for i := range users {
		callers.Go(func() {
			for n := 0; n < 5000 && !stop.Load() && call(t, limiter, fmt.Sprint("u", i)) == nil; n++ {
				acknowledged[i].Add(1)
			}
		})
	}
	// Reports make checkpoints, so that crashes fall before, during and after them.
	callers.Go(func() {
		for ; !stop.Load(); time.Sleep(time.Millisecond) {
			for _, err := range live.Tallies(t.Context(), masu.TallyQuery{}) {
				must(0, err)
			}
		}
	})

	for round := range 30 {
		time.Sleep(3 * time.Millisecond)
		var before [users]int64
		for i := range users {
			before[i] = acknowledged[i].Load()
		}
		crashed := disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: round % 3 * 40, RNG: rand.New(rand.NewPCG(uint64(round), 0))})
		store := open(t, "data", embedded.Options{FS: crashed})
		survivor, settled, open := limiterOn(t, store), int64(0), int64(0)
		for i := range users {
			calls, _ := usage(t, survivor, fmt.Sprint("u", i))
			if settled, open = settled+calls.Used, open+calls.Held; calls.Used < before[i] {
				t.Fatalf("round %d: %d calls were acknowledged, and %d survived", round, before[i], calls.Used)
			}
		}
		_, money := usage(t, survivor, "u0")
		want := masu.Sums{Calls: settled, Cost: masu.Money(3 * settled)}
		for _, view := range []masu.View{masu.ByHour, masu.ByDay, masu.TopUsers} {
			if got := ledger(t, store, masu.TallyQuery{View: view}); got != want || money.Used != 3*settled || money.Held != 100*open {
				t.Fatalf("round %d: view %d has %+v and the budget %+v, for %d settled and %d open calls", round, view, got, money, settled, open)
			}
		}
	}
}

// failing is a disk whose writes fail while a fault is set.
func failing(fault *atomic.Pointer[error]) vfs.FS {
	return errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if err := fault.Load(); err != nil && (op.Kind == errorfs.OpFileWrite || op.Kind == errorfs.OpFileWriteAt || op.Kind == errorfs.OpCreate) {
			return &os.PathError{Op: "write", Path: op.Path, Err: *err}
		}
		return nil
	}))
}

func TestAFullDiskRefusesCallsUntilThereIsSpace(t *testing.T) {
	var fault atomic.Pointer[error]
	limiter := limiterOn(t, open(t, "data", embedded.Options{FS: failing(&fault), Logger: quiet}))
	running, err := limiter.Reserve(t.Context(), masu.Call{User: "u", Cost: 100})
	if err != nil {
		t.Fatal(err)
	}
	fault.Store(new(error(syscall.ENOSPC)))
	_, settleErr := limiter.Settle(t.Context(), running.Hold, masu.Spend{Cost: 3})
	for _, err := range []error{settleErr, call(t, limiter, "u"), call(t, limiter, "u")} {
		if err == nil || !strings.Contains(err.Error(), "disk is full") {
			t.Fatalf("got %v, want a full disk", err)
		}
	}

	fault.Store(nil)
	for deadline := time.Now().Add(time.Minute); limiter.Tend(t.Context()) != nil && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	if err := call(t, limiter, "u"); err != nil {
		t.Fatal(err)
	}
	if calls, money := usage(t, limiter, "u"); calls.Used != 2 || money.Used != 6 || money.Held != 0 {
		t.Fatalf("got %+v and %+v, want two calls", calls, money)
	}
}

func TestAStartOnAFullDiskSaysSoAndHarmsNothing(t *testing.T) {
	var fault atomic.Pointer[error]
	options := embedded.Options{FS: failing(&fault), Logger: quiet}
	store := open(t, "data", options)
	must(0, errors.Join(call(t, limiterOn(t, store), "u"), store.Close()))
	fault.Store(new(error(syscall.ENOSPC)))
	if _, err := embedded.Open("data", options); err == nil || !strings.Contains(err.Error(), "disk is full") {
		t.Fatalf("got %v, want a full disk", err)
	}
	fault.Store(nil)
	if calls, _ := usage(t, limiterOn(t, open(t, "data", options)), "u"); calls.Used != 1 {
		t.Fatalf("got %+v, want one call", calls)
	}
}

func TestABrokenDiskGivesErrorsAndTheProcessLives(t *testing.T) {
	var fault atomic.Pointer[error]
	store, err := embedded.Open("data", embedded.Options{FS: failing(&fault), Logger: quiet})
	if err != nil {
		t.Fatal(err)
	}
	limiter := limiterOn(t, store)
	fault.Store(new(error(syscall.EIO)))
	for _, err := range []error{call(t, limiter, "u"), call(t, limiter, "u"), store.Close()} {
		if err == nil || !strings.Contains(err.Error(), "input/output error") {
			t.Fatalf("got %v, want the disk's error", err)
		}
	}
}

func TestAFolderOpensOnlyOnce(t *testing.T) {
	dir := t.TempDir()
	open(t, dir, embedded.Options{})
	if _, err := embedded.Open(dir, embedded.Options{}); !errors.Is(err, embedded.ErrLocked) {
		t.Fatalf("got %v", err)
	}
}

// versionOne copies a folder that was written in format version 1. Its last call is only in the journal.
func versionOne(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/version-1")); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestFormatVersionOneOpensWhole(t *testing.T) {
	store := open(t, versionOne(t), embedded.Options{})
	d, err := limiterOn(t, store).Usage(t.Context(), masu.Call{User: "山田"})
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(d.Limits[0].Used, d.Limits[0].Held, d.Limits[1].Used, d.Limits[1].Held, d.Credits[0].Remaining, ledger(t, store, masu.TallyQuery{View: masu.TopUsers}))
	if want := "2 1 6 100 5 {2 0 0 0 0.000000006}"; got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}

func TestADamagedOrNewerFolderIsReported(t *testing.T) {
	overwrite := func(text string) func(string) error {
		return func(path string) error { return os.WriteFile(path, []byte(text), 0o600) }
	}
	for _, c := range []struct {
		files, want string
		harm        func(path string) error
	}{
		{"MASU-FORMAT", "format version 2", overwrite("2\n")},
		{"MASU-FORMAT", "damaged", overwrite("")},
		{"MASU-FORMAT", "damaged", os.Remove},
		{"MANIFEST-*", "damaged", os.Remove},
		{"MANIFEST-*", "damaged", overwrite("")},
		{"MANIFEST-*", "damaged", overwrite("not a manifest, but long enough to look like one")},
		{"marker.manifest*", "damaged", os.Remove},
		{"journal-0", "damaged", os.Remove},
		{"journal-1", "damaged", os.Remove},
		{"journal-*", "damaged", overwrite("")},
		{"journal-*", "damaged", overwrite(strings.Repeat("\x00", 500))},
		{"journal-*", "damaged", overwrite(strings.Repeat("not a journal", 10_000))},
		{"*.sst", "damaged", os.Remove},
		{"*.sst", "damaged", overwrite("not a table")},
	} {
		dir := versionOne(t)
		paths, _ := filepath.Glob(filepath.Join(dir, c.files))
		for _, path := range paths {
			if err := c.harm(path); err != nil {
				t.Fatal(err)
			}
		}
		for range 2 {
			if _, err := embedded.Open(dir, embedded.Options{Logger: quiet}); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("with %s harmed: got %v, want %q", c.files, err, c.want)
			}
		}
	}
}

func TestUsersWhoLeaveMemoryKeepTheirCounts(t *testing.T) {
	const users, callers = 40_000, 64
	store := open(t, "data", embedded.Options{FS: vfs.NewMem()})
	limiter := limiterOn(t, store)
	var all sync.WaitGroup
	for caller := range callers {
		all.Go(func() {
			for i := caller; i < users+callers; i += callers {
				if _, err := limiter.Consume(t.Context(), masu.Call{User: fmt.Sprint(i % users), Cost: 1}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
	if calls, money := usage(t, limiter, "0"); calls.Used != 2 || money.Used != users+callers {
		t.Fatalf("got %+v and %+v", calls, money)
	}
}
