//go:build integration

package redis

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"testing"
	"time"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/testservers"
	"github.com/masu/masu/store/embedded"
)

// restore copies a store, and does something after each item is read.
func restore(t testing.TB, from, to masu.Store, meanwhile func()) {
	t.Helper()
	var items []masu.Item
	for item, err := range from.Export(t.Context()) {
		check(t, err)
		items = append(items, item)
		meanwhile()
	}
	check(t, to.Import(t.Context(), items))
}

func TestAnExportDuringSettlementsNeverCountsTooLittle(t *testing.T) {
	server := testservers.StartRedis(t)
	for _, partitions := range []string{"1", "4"} {
		s := serve(t, open(t, server.URL()+"?partitions="+partitions+"&prefix=live"+partitions), everyone(100*dollar))
		const users = 40
		var holds []string
		for i := range users {
			d, err := s.Reserve(t.Context(), masu.Call{User: fmt.Sprint("u", i), Cost: dollar, TTL: time.Hour})
			check(t, err)
			holds = append(holds, d.Hold)
		}
		restored := serve(t, open(t, server.URL()+"?prefix=restored"+partitions), everyone(100*dollar))
		restore(t, s.store, restored.store, func() {
			if len(holds) > 0 {
				_, err := s.Settle(t.Context(), holds[0], masu.Spend{Cost: dollar})
				check(t, err)
				holds = holds[1:]
			}
		})
		for i := range users {
			d, err := restored.Usage(t.Context(), masu.Call{User: fmt.Sprint("u", i)})
			check(t, err)
			if own, all := d.Limits[1], d.Limits[2]; own.Used+own.Held < int64(dollar) || all.Used+all.Held < int64(users*dollar) {
				t.Fatalf("the copy has forgotten spend: %+v", d.Limits)
			}
		}
	}
}

// TestTheScriptsAgreeWithTheEmbeddedStore compares every receipt, at sizes that a float cannot hold.
func TestTheScriptsAgreeWithTheEmbeddedStore(t *testing.T) {
	server := testservers.StartRedis(t)
	for seed := range uint64(6) {
		store := open(t, fmt.Sprintf("%s?prefix=%d&partitions=%d", server.URL(), seed, 1+seed%2*3))
		reference, err := embedded.OpenInMemory()
		check(t, err)
		defer reference.Close()
		random, scale := rand.New(rand.NewPCG(seed, 0)), []int64{50, 3e9, masu.MaxAmount}[seed%3]
		counters := []masu.Counter{
			{Name: "pace", Unit: masu.Requests, Ceiling: 150, Kept: true},
			{Name: "day", Unit: masu.USD, Role: masu.Allowance, Ceiling: 11*scale + 1},
			{Name: "month", Unit: masu.USD, Role: masu.Allowance, Ceiling: 14*scale + 3},
			{Name: "shadow", Unit: masu.Tokens, Ceiling: masu.NoCeiling},
			{Name: "all", Unit: masu.USD, Shared: true, Ceiling: 50*scale + 5},
			{Name: "first", Unit: masu.USD, Role: masu.Overflow, Ceiling: 2*scale + 7},
			{Name: "second", Unit: masu.USD, Role: masu.Overflow, Ceiling: 10*scale + 9},
		}
		for i := range 900 {
			id, at := max(i-random.IntN(12), 0), now+masu.Millis(i)
			spend := masu.Spend{Model: "m", Cost: masu.Money(random.Int64N(scale)), Tokens: random.Int64N(scale)}
			r := holding(fmt.Sprint("Id", id), 0)
			r.Now, r.Need, r.Hold.Amounts, r.Hold.Until, r.Hold.User = at, spend.Amounts(), spend.Amounts(), at+5, fmt.Sprint("u", id%2)
			if r.Hold.Counters = nil; random.IntN(4) == 0 {
				r.Hold.State, r.Hold.Spend = masu.Settled, spend
			}
			if random.IntN(20) == 0 {
				r.Need[masu.USD] = masu.MaxLimit + 1
			}
			for _, c := range counters {
				c.Slot, c.After, c.Through, c.Expires = int64(1+i/150), int64(i/150-2), 100, masu.Never
				r.Hold.Counters = append(r.Hold.Counters, c)
			}
			c := &masu.Change{User: r.Hold.User, ID: r.Hold.ID, To: masu.HoldState(1 + random.IntN(4)), Spend: spend, Now: at, Until: at + 3}
			var receipts [2]masu.Receipt
			for n, s := range []masu.Store{store, reference} {
				if i%2 == 0 {
					receipts[n], err = s.Reserve(t.Context(), r)
				} else {
					receipts[n], err = s.Change(t.Context(), c)
				}
				check(t, err)
			}
			if got, want := receipts[0], receipts[1]; got.Outcome != want.Outcome ||
				fmt.Sprint(got.Balances) != fmt.Sprint(want.Balances) || !reflect.DeepEqual(got.Hold, want.Hold) {
				t.Fatalf("seed %d, step %d:\ngot  %+v %+v\nwant %+v %+v", seed, i, got, got.Hold, want, want.Hold)
			}
		}
		equal(t, "the ledger", (&service{t: t, store: store}).ledger(), (&service{t: t, store: reference}).ledger())
	}
}

func TestLedgerSumsStopAtTheLargestNumber(t *testing.T) {
	store := open(t, testservers.StartRedis(t).URL())
	const largest = 1<<63 - 1
	huge := masu.Item{Tally: &masu.Tally{Hour: 2027010100, Sums: masu.Sums{Calls: 1, Tokens: largest, Cost: largest}}}
	// Sixty of these would pass even what the scripts store.
	for calls := range int64(70) {
		check(t, store.Import(t.Context(), []masu.Item{huge}))
		var total masu.Sums
		for row, err := range store.Tallies(t.Context(), masu.TallyQuery{To: lastHour}) {
			check(t, err)
			total.Add(row.Sums)
		}
		equal(t, "the ledger", total, masu.Sums{Calls: calls + 1, Tokens: largest, Cost: largest})
	}
}

func TestANumberThatLuaWouldRoundIsRefused(t *testing.T) {
	r := holding("a", 1)
	r.Hold.Amounts[masu.USD] = 1<<53 + 1
	_, err := open(t, testservers.StartRedis(t).URL()).Reserve(t.Context(), r)
	mentions(t, err, "out of range")
}

func TestSweepingLeavesNothingOfOldCalls(t *testing.T) {
	server := testservers.StartRedis(t)
	s := serve(t, open(t, server.URL()), everyone(100*dollar))
	// More of one user's holds than a sweep takes at once, behind as many that must stay.
	inParallel(32, 2400, func(i int) {
		call, admit := masu.Call{User: []string{"busy", fmt.Sprint("u", i)}[i%2], Plan: "bulk", Cost: 1}, s.Consume
		if i < 1200 && i%2 == 0 {
			call.TTL, admit = time.Minute, s.Reserve
		}
		if _, err := admit(t.Context(), call); err != nil {
			t.Error(err)
		}
	})
	holds := func() int64 {
		n, _ := server.Do(t, "HLEN", s.store.(*Store).commons().keys[holdsKey]).AsInt64()
		return n
	}
	s.wait(23 * time.Hour)
	equal(t, "holds within a day", holds(), 2400)
	s.wait(2 * time.Hour)
	equal(t, "holds after a day, which are those that expired", holds(), 600)
	s.wait(200 * 24 * time.Hour)
	s.wait(time.Hour) // An account that took several parts is looked at once more.
	keys, _ := server.Do(t, "KEYS", "*").AsStrSlice()
	equal(t, "keys left", fmt.Sprint(keys), "[masu:format]")
}

var rewrite = flag.Bool("rewrite", false, "write the stored sample of a new format version")

func TestFormatVersion1IsRead(t *testing.T) {
	const sample = "testdata/version-1.rdb"
	server := testservers.StartRedis(t, "--appendonly", "no")
	url, dump := server.URL()+"?accept_loss=no_persistence", filepath.Join(server.Dir, "dump.rdb")
	copyFile := func(from, to string) {
		data, err := os.ReadFile(from)
		check(t, err)
		check(t, os.WriteFile(to, data, 0o600))
	}
	held := masu.Call{User: "山田", Cost: dollar / 10, TTL: time.Hour, IdempotencyKey: "held"}
	if *rewrite {
		s := serve(t, open(t, url+"&partitions=4"), everyone(dollar))
		s.admits("山田", 3, 3)
		_, err := s.Reserve(t.Context(), held)
		check(t, err)
		_, err = s.Grant(t.Context(), "山田", masu.Credit{Unit: masu.Requests, Amount: 2})
		check(t, err)
		server.Do(t, "SAVE")
		copyFile(dump, sample)
	}
	server.Crash()
	copyFile(sample, dump)
	server.Start(t)

	s := serve(t, open(t, url), everyone(dollar))
	s.shows("山田", 3, 1, 3*smallCall, dollar/10, 3*smallCall, dollar/10)
	d, err := s.Reserve(t.Context(), held)
	check(t, err)
	equal(t, "whether the hold was found", d.Repeated, true)
	_, err = s.Settle(t.Context(), d.Hold, masu.Spend{Cost: smallCall})
	check(t, err)
	s.shows("山田", 4, 0, 4*smallCall, 0, 4*smallCall, 0)
	s.admits("山田", 9, 8)
	equal(t, "the ledger", s.ledger(), masu.Sums{Calls: 12, Cost: 12 * smallCall})

	_, err = Open(t.Context(), url+"&partitions=8")
	mentions(t, err, "has 4 partitions")
	server.Do(t, "SET", "masu:format", "version 2, and more")
	_, err = Open(t.Context(), url)
	mentions(t, err, "format version 2", "upgrade masu")
}

// TestMemoryStaysAsDocumented logs the figures in docs/redis.md, and fails if they grow much.
func TestMemoryStaysAsDocumented(t *testing.T) {
	const users = 10_000
	for name, server := range map[string]*testservers.Redis{"Redis": testservers.StartRedis(t), "Valkey": testservers.StartValkey(t)} {
		s := serve(t, open(t, server.URL()))
		size := func() (total int64) {
			keys, _ := server.Do(t, "KEYS", "*").AsStrSlice()
			for _, key := range keys {
				n, _ := server.Do(t, "MEMORY", "USAGE", key, "SAMPLES", "0").AsInt64()
				total += n
			}
			return total
		}
		growth := func() int64 {
			before := size()
			inParallel(64, users, func(i int) {
				call := masu.Call{User: "user-" + strconv.Itoa(1e9+i), Model: "gpt-5-mini", Cost: smallCall, Tokens: 1500}
				if _, err := s.Consume(t.Context(), call); err != nil {
					t.Error(err)
				}
			})
			return (size() - before) / users
		}
		first, call := growth(), growth()
		s.elapsed.Add(int64(24 * time.Hour))
		day := growth() - call
		t.Logf("%s: %d bytes a user, %d a call, %d a further day", name, first-call, call, day)
		if first-call > 1000 || call > 400 || day > 300 {
			t.Errorf("%s takes more memory than documented", name)
		}
	}
}
