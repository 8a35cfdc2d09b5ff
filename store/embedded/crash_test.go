package embedded_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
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

// history counts the calls made on one folder. What survives must lie between the two counts.
type history struct {
	dir                 string
	acknowledged, begun atomic.Int64
}

// serve is the life of one process: it opens the store, makes calls between checkpoints, and closes it.
func (h *history) serve(t *testing.T, disk vfs.FS, checkpoints int) error {
	t.Helper()
	store, err := embedded.Open(h.dir, embedded.Options{FS: disk, Logger: quiet})
	if err != nil {
		return err
	}
	limiter := limiterOn(t, store)
	for i := 0; i <= 2*checkpoints && err == nil; i++ {
		h.begun.Add(1)
		if err = call(t, limiter, "u"); err == nil {
			h.acknowledged.Add(1)
		}
		if err == nil && i%2 == 1 {
			for _, err = range store.Tallies(t.Context(), masu.TallyQuery{}) {
				break
			}
		}
	}
	return errors.Join(err, limiter.Close(), store.Close())
}

// fork is the history of a disk that is copied now.
func (h *history) fork(copyDisk func() *vfs.MemFS) (*history, *vfs.MemFS) {
	forked := &history{dir: h.dir}
	forked.acknowledged.Store(h.acknowledged.Load())
	disk := copyDisk()
	forked.begun.Store(h.begun.Load())
	return forked, disk
}

// check opens the store, and wants every acknowledged call there once.
func (h *history) check(t *testing.T, disk vfs.FS, after string) {
	t.Helper()
	store, err := embedded.Open(h.dir, embedded.Options{FS: disk, Logger: quiet})
	if err != nil {
		t.Errorf("after %s: %v", after, err)
		return
	}
	calls, money := usage(t, limiterOn(t, store), "u")
	if calls.Used < h.acknowledged.Load() || calls.Used+calls.Held > h.begun.Load() || money.Used != 3*calls.Used || money.Held != 100*calls.Held {
		t.Errorf("after %s: %d of %d calls were acknowledged, and got %+v and %+v", after, h.acknowledged.Load(), h.begun.Load(), calls, money)
	}
	for _, view := range []masu.View{masu.ByHour, masu.ByDay, masu.TopUsers} {
		if got := ledger(t, store, masu.TallyQuery{View: view}); got != (masu.Sums{Calls: calls.Used, Cost: masu.Money(money.Used)}) {
			t.Errorf("after %s: view %d has %+v, for %d calls", after, view, got, calls.Used)
		}
	}
	must(0, store.Close())
}

// beforeWrites runs hook before each operation that changes the disk, but for most of those that fill a journal with zeros.
func beforeWrites(disk vfs.FS, hook func(op errorfs.Op, name string) error) vfs.FS {
	var mu sync.Mutex
	return errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		const page = 4 << 10
		if op.Kind.ReadOrWrite() == errorfs.OpIsRead || (op.Offset > 0 && op.Offset%page == 0 && op.Offset != 32*page) {
			return nil
		}
		mu.Lock()
		defer mu.Unlock()
		return hook(op, fmt.Sprintf("operation %d on %s", op.Kind, op.Path))
	}))
}

// powerLoss keeps some of what was not synced.
func powerLoss(disk *vfs.MemFS, percent int, random *rand.Rand) func() *vfs.MemFS {
	return func() *vfs.MemFS {
		return disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: percent, RNG: random})
	}
}

// kill keeps all that was written, and leaves unsynced what was so.
func kill(disk *vfs.MemFS, dir string, random *rand.Rand) func() *vfs.MemFS {
	return func() *vfs.MemFS {
		synced, written := powerLoss(disk, 0, random)(), powerLoss(disk, 100, random)()
		names, _ := written.List(dir) // The folder may not have been made yet.
		for _, name := range names {
			must(0, synced.MkdirAll(dir, 0o700))
			path := dir + "/" + name
			_, missing := synced.Stat(path)
			file := must(synced.OpenReadWrite(path, vfs.WriteCategoryUnspecified))
			must(file.WriteAt(must(io.ReadAll(must(written.Open(path)))), 0))
			if missing != nil {
				must(0, file.Sync()) // Only its name is known to be unsynced.
			}
			must(0, file.Close())
		}
		return synced
	}
}

func TestPowerLossAtAnyOperationKeepsEachAcknowledgedCallOnce(t *testing.T) {
	t.Parallel()
	h, memory, random := &history{dir: "var/masu/data"}, vfs.NewCrashableMem(), rand.New(rand.NewPCG(1, 1))
	disk := beforeWrites(memory, func(_ errorfs.Op, name string) error {
		for _, percent := range []int{0, 50} {
			h, crashed := h.fork(powerLoss(memory, percent, random))
			h.check(t, crashed, "power loss before "+name)
		}
		return nil
	})
	for _, checkpoints := range []int{3, 0, 2} {
		must(0, h.serve(t, disk, checkpoints))
	}
}

func TestPowerLossAfterACrashAtAnyOperationKeepsEachAcknowledgedCallOnce(t *testing.T) {
	t.Parallel()
	h, memory, random := &history{dir: "data"}, vfs.NewCrashableMem(), rand.New(rand.NewPCG(2, 2))
	disk := beforeWrites(memory, func(_ errorfs.Op, first string) error {
		for how, crash := range []func() *vfs.MemFS{kill(memory, h.dir, random), powerLoss(memory, 50, random)} {
			h, crashed := h.fork(crash)
			first := []string{"a kill", "power loss"}[how] + " before " + first
			err := h.serve(t, beforeWrites(crashed, func(_ errorfs.Op, second string) error {
				if random.IntN(secondCrashOdds) == 0 {
					h, crashed := h.fork(powerLoss(crashed, 50*random.IntN(2), random))
					h.check(t, crashed, first+", and power loss before "+second)
				}
				return nil
			}), 0)
			if err != nil {
				t.Errorf("after %s: %v", first, err)
			}
			h.check(t, powerLoss(crashed, 0, random)(), first+", a whole run and power loss")
		}
		return nil
	})
	for _, checkpoints := range []int{2, 0} {
		must(0, h.serve(t, disk, checkpoints))
	}
}

// secondCrashOdds keeps the test quick. At 1, it tries every pair of operations.
const secondCrashOdds = 100

func TestADiskThatFailsFromAnyOperationOnGivesItsErrorAndLosesNothing(t *testing.T) {
	t.Parallel()
	var operations int
	counted := beforeWrites(vfs.NewMem(), func(errorfs.Op, string) error { operations++; return nil })
	live := func(h *history, disk vfs.FS) error {
		if err := h.serve(t, disk, 2); err != nil {
			return err
		}
		return h.serve(t, disk, 0)
	}
	must(0, live(&history{dir: "data"}, counted))

	var trials sync.WaitGroup
	defer trials.Wait()
	for healthy := range operations {
		trials.Go(func() {
			h, memory, failure := &history{dir: "data"}, vfs.NewCrashableMem(), fmt.Sprint("a failure of operation ", healthy)
			err := live(h, beforeWrites(memory, func(op errorfs.Op, _ string) error {
				if healthy--; healthy < 0 {
					return &os.PathError{Op: "write", Path: op.Path, Err: syscall.EIO}
				}
				return nil
			}))
			if err != nil && (!strings.Contains(err.Error(), syscall.EIO.Error()) || strings.Contains(err.Error(), "damaged")) {
				t.Errorf("after %s: got %v, want the disk's error", failure, err)
			}
			h.check(t, memory.CrashClone(vfs.CrashCloneCfg{}), failure)
		})
	}
}

// short is a disk on which the files with a suffix cannot be made or written while a fault is set.
func short(disk vfs.FS, suffix string, fault *atomic.Pointer[error]) vfs.FS {
	return beforeWrites(disk, func(op errorfs.Op, _ string) error {
		needsSpace := op.Kind == errorfs.OpCreate || op.Kind == errorfs.OpFileWrite
		if err := fault.Load(); err != nil && needsSpace && strings.HasSuffix(op.Path, suffix) {
			return &os.PathError{Op: "write", Path: op.Path, Err: *err}
		}
		return nil
	})
}

var megabyte = bytes.Repeat([]byte("x"), 1<<20)

func putMegabyte(t *testing.T, store masu.Store, n int) error {
	t.Helper()
	_, err := store.PutNote(t.Context(), masu.Note{Kind: "test", Key: fmt.Sprint(n), Value: megabyte, Expires: masu.Never})
	return err
}

func wantMegabytes(t *testing.T, store masu.Store, count int) {
	t.Helper()
	for n := range count {
		if note := must(store.Note(t.Context(), "test", fmt.Sprint(n))); !bytes.Equal(note.Value, megabyte) {
			t.Fatalf("note %d has %d bytes", n, len(note.Value))
		}
	}
}

func eventually(t *testing.T, try func() error) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if err := try(); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func TestBacklogsThatFillAreStoredAndTheJournalStaysSmall(t *testing.T) {
	const writers, each = 4, 13
	dir := t.TempDir()
	store := open(t, dir, embedded.Options{})
	var all sync.WaitGroup
	for writer := range writers {
		all.Go(func() {
			for n := range each {
				must(0, putMegabyte(t, store, writer*each+n))
			}
		})
	}
	all.Wait()
	wantMegabytes(t, store, writers*each)
	must(0, store.Close())
	wantMegabytes(t, open(t, dir, embedded.Options{}), writers*each)
	for _, name := range []string{"/journal-0", "/journal-1"} {
		if size := must(os.Stat(dir + name)).Size(); size > (13+2*writers)<<20 {
			t.Errorf("%s has %d bytes", name, size)
		}
	}
}

func TestACheckpointWaitsOutAShortageWhileCallsAreRefused(t *testing.T) {
	for _, c := range []struct {
		suffix, want string
		fault        error
	}{
		{".log", "disk is full", syscall.ENOSPC},
		{".sst", "disk is full", syscall.ENOSPC},
		{".log", "too many open files", syscall.EMFILE},
		{".sst", "too many open files", syscall.EMFILE},
	} {
		t.Run(c.want+c.suffix, func(t *testing.T) {
			var fault atomic.Pointer[error]
			memory := vfs.NewCrashableMem()
			store := open(t, "data", embedded.Options{FS: short(memory, c.suffix, &fault), Logger: quiet})
			limiter := limiterOn(t, store)
			must(0, errors.Join(call(t, limiter, "u"), putMegabyte(t, store, 0), putMegabyte(t, store, 1)))
			fault.Store(&c.fault)
			eventually(t, func() error {
				if _, err := store.Notes(t.Context(), "test", "", 1); err == nil || !strings.Contains(err.Error(), c.want) {
					return fmt.Errorf("got %w, want %q", err, c.want)
				}
				return nil
			})
			if err := putMegabyte(t, store, 2); !errors.Is(err, masu.ErrNotApplied) {
				t.Errorf("got %v, want a refusal", err)
			}
			crashed := memory.CrashClone(vfs.CrashCloneCfg{})

			fault.Store(nil)
			eventually(t, func() error { return putMegabyte(t, store, 2) })
			for _, store := range []masu.Store{store, open(t, "data", embedded.Options{FS: crashed})} {
				if wantMegabytes(t, store, 2); ledger(t, store, masu.TallyQuery{}).Calls != 1 {
					t.Error("the ledger does not have the call once")
				}
			}
		})
	}
}

func TestADiskThatFillsDuringAStartOrAStopSaysSoAndHarmsNothing(t *testing.T) {
	t.Parallel()
	memory := vfs.NewCrashableMem()
	var fault atomic.Pointer[error]
	store := must(embedded.Open("data", embedded.Options{FS: short(memory, ".sst", &fault), Logger: quiet}))
	limiter := limiterOn(t, store)
	for range 500 {
		must(limiter.Reserve(t.Context(), masu.Call{User: "u"}))
	}
	must(0, errors.Join(putMegabyte(t, store, 0), putMegabyte(t, store, 1)))
	crashed := []*vfs.MemFS{memory.CrashClone(vfs.CrashCloneCfg{}), memory.CrashClone(vfs.CrashCloneCfg{})}

	fault.Store(new(error(syscall.ENOSPC)))
	errs := []error{store.Close()}
	for i, suffix := range []string{".log", ".sst"} {
		store, err := embedded.Open("data", embedded.Options{FS: short(crashed[i], suffix, &fault), Logger: quiet})
		if err == nil {
			err = store.Close()
		}
		errs = append(errs, err)
	}
	fault.Store(nil)

	for i, disk := range append([]*vfs.MemFS{memory}, crashed...) {
		if err := errs[i]; err == nil || !strings.Contains(err.Error(), "disk is full") || strings.Contains(err.Error(), "damaged") {
			t.Errorf("got %v, want a full disk", err)
		}
		eventually(t, func() (err error) {
			store, err = embedded.Open("data", embedded.Options{FS: disk})
			return err
		})
		wantMegabytes(t, store, 2)
		must(0, store.Close())
	}
}
