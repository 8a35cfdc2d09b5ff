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

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// edit replaces a file's content.
func edit(disk vfs.FS, path string, change func(content []byte) []byte) {
	old := must(disk.Open(path))
	content := change(must(io.ReadAll(old)))
	file := must(disk.Create(path, vfs.WriteCategoryUnspecified))
	must(file.Write(content))
	must(0, errors.Join(old.Close(), file.Close()))
}

func wantDamaged(t *testing.T, disk vfs.FS, harm string) {
	t.Helper()
	for range 2 {
		if _, err := embedded.Open("data", embedded.Options{FS: disk}); err == nil || !strings.Contains(err.Error(), "damaged") {
			t.Errorf("%s: got %v", harm, err)
		}
	}
}

func TestAJournalDamagedBeforeItsLastRecordIsReported(t *testing.T) {
	const journal = "data/journal-0"
	for _, calls := range []int{5, 400} {
		disk := vfs.NewCrashableMem()
		limiter := limiterOn(t, open(t, "data", embedded.Options{FS: disk}))
		for range calls {
			must(limiter.Consume(t.Context(), masu.Call{User: "u"}))
		}
		harmed := func(harm func(file []byte, used int) []byte) vfs.FS {
			crashed := disk.CrashClone(vfs.CrashCloneCfg{})
			edit(crashed, journal, func(file []byte) []byte { return harm(file, len(bytes.TrimRight(file, "\x00"))) })
			return crashed
		}
		for tenth := range 7 {
			wantDamaged(t, harmed(func(file []byte, used int) []byte {
				copy(file[used*tenth/10:], "sixteen bad bytes")
				return file
			}), fmt.Sprint(calls, " calls, overwritten at tenth ", tenth))
		}
		for tenth := range 11 {
			wantDamaged(t, harmed(func(file []byte, used int) []byte { return file[:used*tenth/10] }), fmt.Sprint(calls, " calls, cut at tenth ", tenth))
		}
		wantDamaged(t, harmed(func(file []byte, _ int) []byte { return make([]byte, len(file)) }), "wiped")

		unmarked := disk.CrashClone(vfs.CrashCloneCfg{})
		must(0, unmarked.Remove("data/MASU-FORMAT"))
		wantDamaged(t, unmarked, "with no format file")

		torn := harmed(func(file []byte, used int) []byte {
			clear(file[used-10:])
			return file
		})
		if used, _ := usage(t, limiterOn(t, open(t, "data", embedded.Options{FS: torn})), "u"); used.Used != int64(calls-1) {
			t.Errorf("with the last of %d calls torn, %d are left", calls, used.Used)
		}
	}
}

// Each read of the ledger makes a checkpoint, and the journal keeps the last two backlogs.
func TestWhatPebbleLosesIsRestoredFromTheJournalOrReported(t *testing.T) {
	disk := vfs.NewCrashableMem()
	store := open(t, "data", embedded.Options{FS: disk})
	limiter := limiterOn(t, store)
	for checkpoints := int64(1); checkpoints <= 4; checkpoints++ {
		must(0, call(t, limiter, "u"))
		ledger(t, store, masu.TallyQuery{})
		crashed := disk.CrashClone(vfs.CrashCloneCfg{})
		for _, name := range must(crashed.List("data")) {
			if strings.HasSuffix(name, ".log") {
				must(0, crashed.Remove("data/"+name))
			}
		}
		if checkpoints > 2 {
			wantDamaged(t, crashed, fmt.Sprint(checkpoints, " checkpoints lost"))
		} else if got := ledger(t, open(t, "data", embedded.Options{FS: crashed}), masu.TallyQuery{}); got.Calls != checkpoints {
			t.Errorf("%d calls were made, and the ledger has %d", checkpoints, got.Calls)
		}
	}
}

func TestCallsThatAFullDiskRefusesAreNotCounted(t *testing.T) {
	// As on a real disk, a file can still be overwritten, but cannot grow.
	var full atomic.Bool
	memory := vfs.NewMem()
	disk := errorfs.Wrap(memory, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if full.Load() && op.Kind == errorfs.OpFileWriteAt && op.Offset >= must(memory.Stat(op.Path)).Size() {
			return &os.PathError{Op: "write", Path: op.Path, Err: syscall.ENOSPC}
		}
		return nil
	}))
	limiter := limiterOn(t, open(t, "data", embedded.Options{FS: disk, Logger: quiet}))
	full.Store(true)
	var acknowledged atomic.Int64
	var callers sync.WaitGroup
	for range 32 {
		callers.Go(func() {
			for range 1000 {
				if _, err := limiter.Consume(t.Context(), masu.Call{User: "u"}); err != nil {
					return
				}
				acknowledged.Add(1)
			}
			t.Error("the full disk went unnoticed")
		})
	}
	callers.Wait()

	full.Store(false)
	for deadline := time.Now().Add(time.Minute); limiter.Tend(t.Context()) != nil && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	if calls, _ := usage(t, limiter, "u"); calls.Used != acknowledged.Load() {
		t.Fatalf("%d calls were acknowledged, and %d counted", acknowledged.Load(), calls.Used)
	}
}

func TestPowerLossIsNeverTakenForDamageAsTheJournalIsReused(t *testing.T) {
	disk := vfs.NewCrashableMem()
	store := open(t, "data", embedded.Options{FS: disk})
	random := rand.New(rand.NewPCG(1, 1))
	var version int64
	for range 24 {
		var writer sync.WaitGroup
		acknowledged, size := version, 1+random.IntN(1<<20)
		writer.Go(func() {
			for range 4 {
				must(store.PutNote(t.Context(), masu.Note{Kind: "test", Key: "k", Value: bytes.Repeat([]byte("x"), size), Version: version, Expires: masu.Never}))
				version++
			}
		})
		time.Sleep(time.Duration(random.IntN(3000)) * time.Microsecond)
		survivor := must(embedded.Open("data", embedded.Options{FS: disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50, RNG: random})}))
		note := must(survivor.Note(t.Context(), "test", "k"))
		writer.Wait()
		if must(0, survivor.Close()); note.Version < acknowledged {
			t.Fatalf("version %d was acknowledged, and %d survived", acknowledged, note.Version)
		}
	}
}
