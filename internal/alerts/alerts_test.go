package alerts

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/masu/masu"
	"github.com/masu/masu/store/embedded"
)

var u1 = masu.Call{User: "u1"}

func TestEachThresholdIsToldOnceInAWindow(t *testing.T) {
	c := newCluster(t, daily)
	n := c.node()
	step := func(calls int, want ...string) {
		t.Helper()
		n.call(u1, calls)
		n.work()
		c.expect(want...)
	}
	step(7)
	step(1, "u1 daily 80")
	step(1)
	step(1, "u1 daily 100")
	step(5)
	n = c.node()
	step(5)

	c.wait(24 * time.Hour)
	step(8, "u1 daily 80")
	if err := n.limiter.Reset(t.Context(), "u1"); err != nil {
		t.Fatal(err)
	}
	step(10, "u1 daily 80", "u1 daily 100")
	must(n.limiter.UpdateUser(t.Context(), "u1", func(u *masu.User) error {
		u.Overrides = map[string]masu.Override{"daily": {Amount: 20}}
		return nil
	}))
	step(6, "u1 daily 80")
}

func TestNodesThatRaceSendOneEvent(t *testing.T) {
	c := newCluster(t, daily)
	nodes := []*node{c.node(), c.node(), c.node()}
	var want []string
	for user := range 60 {
		for _, n := range nodes {
			n.call(masu.Call{User: fmt.Sprint(user)}, 10)
		}
		want = append(want, fmt.Sprint(user, " daily 80"), fmt.Sprint(user, " daily 100"))
	}
	var working sync.WaitGroup
	for _, n := range nodes {
		working.Go(n.work)
	}
	working.Wait()
	c.wait(time.Hour)
	nodes[0].work()
	c.expect(want...)
	if left := must(c.store.Notes(t.Context(), outboxNote, "", 1)); len(left) > 0 {
		t.Errorf("the outbox still holds %s", left[0].Value)
	}
}

func TestAFloodFromAnExhaustedUserNeverReachesTheStore(t *testing.T) {
	c := newCluster(t, daily)
	n := c.node()
	n.call(u1, 10)
	n.tick()
	before := c.store.steps.Load()
	for range longestUnsaved / countEvery {
		n.call(u1, 10)
		n.tick()
		c.wait(countEvery)
	}
	if steps := c.store.steps.Load() - before; steps != 0 {
		t.Errorf("%d steps on notes", steps)
	}
}

func TestRefusalsAreSavedBesideOtherWritesOrAtLast(t *testing.T) {
	c := newCluster(t, masu.Limit{Name: "daily", Amount: 1, Per: masu.PerDay})
	n := c.node()
	stored := func(want int64) {
		t.Helper()
		n.tick()
		var got int64
		for _, count := range must(Refusals(t.Context(), c.store, 0)) {
			got += count.Calls
		}
		if got != want {
			t.Errorf("%d refusals are stored, want %d", got, want)
		}
	}
	n.call(u1, 2)
	stored(1)
	n.call(u1, 1)
	stored(1)
	n.call(masu.Call{User: "u2"}, 1)
	stored(2)

	n.call(u1, 1)
	c.wait(longestUnsaved)
	c.store.failing.Store(refusalNote)
	if n.saveRefusalsIfDue(t.Context()) == nil {
		t.Error("the failure was not reported")
	}
	c.store.failing.Store("")
	stored(3)
}

func TestARefusalCountsAsReachedOnlyOnceMostIsUsed(t *testing.T) {
	c := newCluster(t, monthly)
	n := c.node()
	n.call(masu.Call{User: "greedy", Cost: 60 * masu.Cent}, 2)
	n.call(masu.Call{User: "spent", Cost: 30 * masu.Cent}, 4)
	must(n.limiter.Reserve(t.Context(), masu.Call{User: "holding", Cost: masu.Dollar}))
	n.call(masu.Call{User: "holding", Cost: masu.Cent}, 1)
	n.work()
	c.expect("spent monthly 80", "spent monthly 100")
}

func TestShadowZeroAndConcurrentLimitsRaiseNothing(t *testing.T) {
	c := newCluster(t,
		masu.Limit{Name: "trial", Amount: 1, Per: masu.PerDay, Shadow: true},
		masu.Limit{Name: "parallel", Unit: masu.Concurrent, Amount: 1},
		masu.Limit{Name: "barred", Per: masu.PerDay, When: map[string][]string{"model": {"big"}}})
	n := c.node()
	n.call(u1, 3)
	n.call(masu.Call{User: "u1", Model: "big"}, 1)
	must(n.limiter.Reserve(t.Context(), u1))
	must(n.limiter.Reserve(t.Context(), u1))
	n.work()
	c.expect()
}

func TestASharedLimitIsToldOnceForEachCounterAndNamesNoUser(t *testing.T) {
	c := newCluster(t, masu.Limit{Name: "teams", Amount: 5, Per: masu.PerDay, By: []string{"team"}})
	n := c.node()
	for i := range 8 {
		n.call(masu.Call{User: fmt.Sprint("u", i), Metadata: map[string]string{"team": []string{"red", "blue"}[i%2]}}, 1)
	}
	n.work()
	c.expect("blue teams 80", "red teams 80")
}

func TestAnAlertNamesEveryDimensionOfItsCounter(t *testing.T) {
	c := newCluster(t, masu.Limit{Name: "split", Amount: 1, Per: masu.PerDay, By: []string{"plan", "model", "provider", "team"}})
	n := c.node()
	n.call(masu.Call{User: "u1", Model: "m", Provider: "p", Metadata: map[string]string{"team": "red"}}, 1)
	n.work()
	if by := fmt.Sprint(must(Near(t.Context(), c.store, c.now()))[0].By); by != "map[model:m plan:free provider:p team:red]" {
		t.Errorf("the alert is for %s", by)
	}
}

func TestARollingLimitIsToldOnceInAnySpanOfItsLength(t *testing.T) {
	c := newCluster(t, masu.Limit{Name: "pace", Amount: 10, Rolling: time.Hour})
	c.settings.Thresholds = []int{100}
	n := c.node()
	n.call(u1, 10)
	n.work()
	c.expect("u1 pace 100")
	c.wait(59 * time.Minute)
	late := c.node()
	for _, n := range []*node{n, late} {
		n.call(u1, 1)
		n.work()
	}
	c.expect()
	c.wait(5 * time.Minute)
	late.call(u1, 10)
	late.work()
	c.expect("u1 pace 100")
}

func TestARunningNodeSendsASignedEventWithExactAmounts(t *testing.T) {
	c := newCluster(t, monthly)
	c.runningNode().call(masu.Call{User: "山田", Cost: 800_000_001}, 1)
	var got []received
	for ; len(got) == 0; got = c.take() {
		time.Sleep(10 * time.Millisecond)
	}
	if err := must(standardwebhooks.NewWebhook(secret)).VerifyIgnoringTimestamp(got[0].body, got[0].header); err != nil {
		t.Error(err)
	}
	const want = `{"type":"limit.approaching","timestamp":"2027-01-15T12:10:00+05:30","data":{"threshold":80,"user":"山田","plan":"free",` +
		`"name":"monthly","unit":"usd","limit":1,"used":0.800000001,"credit":0,"resets_at":"2027-02-01T00:00:00+05:30"}}`
	if string(got[0].body) != want || got[0].header.Get("Webhook-Timestamp") != fmt.Sprint(c.now().Unix()) {
		t.Errorf("got %s with %v", got[0].body, got[0].header)
	}
}

func TestAFailedDeliveryIsRetriedAfterARestartUnderTheSameID(t *testing.T) {
	c := newCluster(t, daily)
	c.status.Store(http.StatusTemporaryRedirect)
	n := c.node()
	n.call(u1, 8)
	n.work()
	n.work()
	failed := c.take()

	c.status.Store(http.StatusOK)
	n = c.node()
	for range 3 {
		c.wait(time.Hour)
		n.work()
	}
	retried := c.take()
	if len(failed) != 1 || len(retried) != 1 || failed[0].header.Get("Webhook-Id") != retried[0].header.Get("Webhook-Id") {
		t.Errorf("first %s, then %s", failed, retried)
	}
}

func TestADeadEndpointIsGivenUpWithoutLoggingItsAddress(t *testing.T) {
	c := newCluster(t, daily)
	c.settings.Webhooks[0].URL = strings.Replace(c.settings.Webhooks[0].URL, "http:", "https:", 1)
	n := c.node()
	n.call(u1, 8)
	for range len(retryAfter) + 3 {
		n.work()
		c.wait(24 * time.Hour)
	}
	log := c.log.String()
	if strings.Count(log, "will be retried") != len(retryAfter) || strings.Count(log, "last time") != 1 || strings.Contains(log, "hidden-path") {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestADeliveryTakenByANodeThatDiedPassesToAnother(t *testing.T) {
	c := newCluster(t, daily)
	dead, alive := c.node(), c.node()
	dead.call(u1, 8)
	if err := dead.Flush(t.Context()); err != nil {
		t.Fatal(err)
	}
	must(dead.lease(t.Context(), &must(c.store.Notes(t.Context(), outboxNote, "", 1))[0]))
	alive.work()
	c.expect()
	c.wait(sendLease)
	alive.work()
	c.expect("u1 daily 80")
}

func TestNoAlertIsLostOrDoubledWhenTheStoreFailsPartway(t *testing.T) {
	for _, kind := range []string{outboxNote, alertNote} {
		c := newCluster(t, daily)
		n := c.node()
		n.call(u1, 8)
		c.store.failing.Store(kind)
		if n.Flush(t.Context()) == nil {
			t.Fatal("the failure was not reported")
		}
		c.store.failing.Store("")
		if kind == alertNote {
			// The node dies with its delivery queued and the alert unclaimed, and another raises it too.
			n = c.node()
			n.call(u1, 1)
		}
		n.work()
		c.expect("u1 daily 80")
	}
}

func TestEveryWebhookGetsAStoredAlertWhereverItsNodeDies(t *testing.T) {
	// The first write stores the alert. The others claim it, lease it, queue it twice and remove it.
	for write := int64(2); write <= 6; write++ {
		c := newCluster(t, daily)
		c.settings.Webhooks = append(c.settings.Webhooks, Webhook{URL: c.settings.Webhooks[0].URL + "-2", Secret: secret})
		dying, left := c.node(), new(atomic.Int64)
		dying.call(u1, 8)
		left.Store(write)
		c.store.diesAtWrite.Store(left)
		if dying.Flush(t.Context()) == nil && dying.drain(t.Context(), everyEndpoint) == nil {
			t.Fatalf("there was no write %d", write)
		}
		c.store.diesAtWrite.Store(nil)
		c.wait(sendLease)
		c.node().work()
		c.expect("u1 daily 80", "u1 daily 80")
	}
}

func TestUsersTextCannotMentionOrLinkInSlack(t *testing.T) {
	c := newCluster(t, daily)
	c.settings.Webhooks[0].Format, c.settings.Webhooks[0].Secret, c.settings.Language = "slack", "", masu.Japanese
	n := c.node()
	n.call(masu.Call{User: "`<!channel> & @here"}, 8)
	n.work()
	const want = "{\"text\":\"`'&lt;!channel&gt; &amp; @\u200bhere` (`free`) が上限 `daily` の 80% に達しました（8 回 / 10 回）。" +
		"2027-01-16 00:00 +05:30 にリセットされます。\",\"unfurl_links\":false,\"unfurl_media\":false}"
	if got := c.take(); len(got) != 1 || string(got[0].body) != want {
		t.Errorf("got %s", got)
	}
}

func TestNearNeedsNoWebhookAndACrowdHidesNoOtherLimit(t *testing.T) {
	c := newCluster(t, masu.Limit{Name: "daily", Amount: 1, Per: masu.PerDay}, monthly)
	c.settings.Webhooks = nil
	n := c.node()
	for user := range nearPages * nearPage {
		n.call(masu.Call{User: fmt.Sprint(user)}, 1)
	}
	c.wait(time.Second)
	n.call(masu.Call{User: "rich", Cost: masu.Dollar}, 1)
	n.work()
	found := 0
	for _, a := range must(Near(t.Context(), c.store, c.now())) {
		if a.Name == "monthly" && a.Threshold == 100 {
			found++
		}
	}
	if tomorrow := must(Near(t.Context(), c.store, c.now().AddDate(0, 0, 1))); found != 1 || len(tomorrow) != 1 {
		t.Errorf("the monthly alert was found %d times today, and tomorrow has %d alerts", found, len(tomorrow))
	}
}

func TestRefusalsAreCountedOnceByLocalHourAcrossNodesAndFailures(t *testing.T) {
	c := newCluster(t, daily)
	a, b := c.node(), c.node()
	a.call(u1, 12)
	a.work()
	c.wait(45 * time.Minute)
	a.call(u1, 3)
	c.store.failing.Store(refusalNote)
	if a.Flush(t.Context()) == nil {
		t.Fatal("the failure was not reported")
	}
	c.store.failing.Store("")
	b.call(u1, 1)
	c.wait(10 * time.Minute)
	b.call(u1, 7)
	a.Close()
	b.Close()

	hours := map[masu.Hour]int64{}
	for _, count := range must(Refusals(t.Context(), c.store, 2027011512)) {
		hours[count.Hour] += count.Calls
	}
	if notes := must(c.store.Notes(t.Context(), refusalNote, "", 10)); fmt.Sprint(hours) != "map[2027011512:6 2027011513:7]" || len(notes) != 3 {
		t.Errorf("counted %v in %d notes", hours, len(notes))
	}
}

func TestMadeUpPlansCannotSwellTheCounts(t *testing.T) {
	c := newCluster(t, daily)
	n := c.node()
	for i := range 3 * maxReasons {
		n.call(masu.Call{User: "u1", Plan: fmt.Sprint(i)}, 1)
		if i%700 == 0 {
			n.work()
		}
	}
	n.work()
	counts, total := must(Refusals(t.Context(), c.store, 0)), int64(0)
	for _, count := range counts {
		total += count.Calls
	}
	if len(counts) > maxReasons+1 || total != 3*maxReasons {
		t.Errorf("%d calls in %d rows", total, len(counts))
	}
}

func TestFaultySettingsAreNamedWithoutTheirSecrets(t *testing.T) {
	const url = "https://example.com/hidden"
	for want, settings := range map[string]Settings{
		"1 to 100":     {Thresholds: []int{80, 0}},
		"https://":     {Webhooks: []Webhook{{URL: "example.com/hidden", Secret: secret}}},
		"is needed":    {Webhooks: []Webhook{{URL: url}}},
		"base64;":      {Webhooks: []Webhook{{URL: url, Secret: "hidden!"}}},
		"nor slack":    {Webhooks: []Webhook{{URL: url, Format: "teams"}}},
		"the same url": {Webhooks: []Webhook{{URL: url, Secret: secret}, {URL: url, Format: "slack"}}},
	} {
		if err := settings.Validate(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hidden") {
			t.Errorf("got %v, want a mention of %q", err, want)
		}
	}
}

func BenchmarkObserve(b *testing.B) {
	store := must(embedded.OpenInMemory())
	defer store.Close()
	w := must(New(store, Settings{}, Options{}))
	defer w.Close()
	for name, used := range map[string]int64{"far": 1, "near": 9, "refused": 10} {
		e := &masu.Event{Decision: masu.Decision{User: name, Plan: "free", Limits: []masu.Status{
			{Name: "daily", Limit: 10, Used: used, Counter: "requests/day", StartsAt: time.Now(), Length: time.Hour},
			{Name: "monthly", Unit: masu.USD, Limit: int64(masu.Dollar)},
		}}}
		if used == 10 {
			e.Refusal = &masu.Refusal{Code: masu.LimitReached, Limit: "daily"}
		}
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				w.Observe(e)
			}
		})
	}
}
