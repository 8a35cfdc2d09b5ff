package gateway

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/mockprovider"
	"github.com/masu/masu/internal/reply"
)

var keyed = []string{"Idempotency-Key", "order-1"}

func TestRepeatGetsTheSameReplyForOneCallAndOneCount(t *testing.T) {
	for _, s := range shapes {
		f := start(t, setup{})
		var replies [8]result
		post := func(i int) { replies[i] = f.post(s.pathFor("m"), s.body("m", prompt, 0), keyed...).wantOK(t) }
		post(0)
		together(len(replies)-1, func(i int) { post(i + 1) })
		replayed := 0
		for _, r := range replies {
			equal(t, s.name+": body", r.body, replies[0].body)
			for _, name := range []string{"Content-Type", "Masu-Output-Cap", "Masu-Remaining"} {
				equal(t, name, r.header.Get(name), replies[0].header.Get(name))
			}
			replayed += len(r.header["Masu-Replayed"])
		}
		equal(t, "replayed", replayed, len(replies)-1)
		equal(t, "calls to the provider", f.reached.Load(), 1)
		f.wantUsed(1, smallCall)
	}
}

func TestCallerWhoHungUpCanFetchTheReplyWithItsKey(t *testing.T) {
	stalled := newGate()
	f := start(t, setup{answer: stalled.stall})
	stream := f.open(chatPath, streamedChat, keyed...)
	readUntil(t, stream, "Hello")
	stream.Close()
	f.awaitHangUp()
	stalled.open()
	eventually(t, "the first call to end", func() bool { used, _ := f.standing(); return used[masu.Requests] == 1 })
	f.post(chatPath, streamedChat, keyed...).wantOK(t).wantText(t, "Hello").wantText(t, "[DONE]")
	f.wantUsed(1, smallCall)
}

func TestKeyBelongsToOneUserAndOneRequest(t *testing.T) {
	f := start(t, setup{})
	first := f.post(chatPath, plainChat, keyed...).wantOK(t)
	f.post(chatPath, streamedChat, keyed...).want(t, 422, "idempotency_key_reused")
	f.post("/anthropic/v1/messages", plainChat, keyed...).want(t, 422, "idempotency_key_reused")
	other := f.post(chatPath, plainChat, append([]string{"Masu-User", "u2"}, keyed...)...).wantOK(t)
	equal(t, "another user got the same reply", other.body == first.body, false)
	f.wantUsed(1, smallCall)
}

func TestFailedCallMayBeRetriedWithItsKey(t *testing.T) {
	var attempts atomic.Int64
	f := start(t, setup{answer: func(*mockprovider.Request) mockprovider.Answer {
		if attempts.Add(1) == 1 {
			return mockprovider.Answer{Status: 500}
		}
		return mockprovider.Small()
	}})
	for _, status := range []int{500, 200, 200} {
		f.post(chatPath, plainChat, keyed...).want(t, status, "")
	}
	equal(t, "calls to the provider", f.reached.Load(), 2)
	f.wantUsed(1, smallCall)
}

func TestRepeatWithNoSavedReplyIsRefusedAndNeverRunsFree(t *testing.T) {
	f := start(t, setup{provider: scripted("application/json", strings.Replace(smallReply, "word", strings.Repeat("w", maxSavedReply), 1))})
	f.post(chatPath, plainChat, keyed...).wantOK(t)
	r := f.post(chatPath, plainChat, keyed...).want(t, 409, reply.AnswerGone)
	equal(t, "X-Should-Retry", r.header.Get("X-Should-Retry"), "false")
	f.post(chatPath, streamedChat, keyed...).want(t, 422, "idempotency_key_reused")
	equal(t, "calls to the provider", f.reached.Load(), 1)
	f.wantUsed(1, smallCall)
}

func TestRepeatOfARunningCallIsToldToRetry(t *testing.T) {
	f := start(t, setup{answer: newGate().stall})
	readUntil(t, f.open(chatPath, streamedChat, keyed...), "Hello")
	r := f.post(chatPath, streamedChat, keyed...).want(t, 409, "idempotency_key_in_use")
	equal(t, "X-Should-Retry", r.header.Get("X-Should-Retry"), "true")
	equal(t, "calls to the provider", f.reached.Load(), 1)
}

func TestBlockedUserGetsNoSavedReply(t *testing.T) {
	f := start(t, setup{})
	f.post(chatPath, plainChat, keyed...).wantOK(t)
	_, err := f.limiter.UpdateUser(t.Context(), "u1", func(u *masu.User) error { u.Blocked = true; return nil })
	must(t, err)
	f.post(chatPath, plainChat, keyed...).want(t, 403, masu.Forbidden)
}

func TestSavedRepliesAreUnreadableInTheStoreAndBoundedInMemory(t *testing.T) {
	f := start(t, setup{})
	f.post(chatPath, plainChat, keyed...).wantOK(t).wantText(t, "Hello")
	f.post(chatPath, plainChat).wantOK(t)
	f.gateway.gathering.Add(maxGathering)
	f.post(chatPath, plainChat, "Idempotency-Key", "crowded").wantOK(t)
	f.post(chatPath, plainChat, "Idempotency-Key", "crowded").want(t, 409, reply.AnswerGone)
	equal(t, "bytes being gathered", f.gateway.gathering.Load(), maxGathering)

	notes, err := f.gateway.options.Store.Notes(t.Context(), replyNote, "", 10)
	must(t, err)
	equal(t, "replies saved", len(notes), 1)
	equal(t, "the note is plain", strings.Contains(string(notes[0].Value), "status"), false)
}

func TestOldestSavedRepliesMakeWayForNewOnes(t *testing.T) {
	f := start(t, setup{})
	post := func(key string) result { return f.post(chatPath, plainChat, "Idempotency-Key", key) }
	post("first").wantOK(t)
	post("second").wantOK(t)
	f.gateway.shelf.add(shelved{"all the room that is left", shelfBytes - 2*leastShelved, masu.Never}, 0)
	post("third").wantOK(t)

	post("first").want(t, 409, reply.AnswerGone)
	for _, key := range []string{"second", "third"} {
		equal(t, key+" is replayed", post(key).wantOK(t).header.Get("Masu-Replayed"), "true")
	}
	notes, err := f.store.Notes(t.Context(), replyNote, "", 10)
	must(t, err)
	equal(t, "replies in the store", len(notes), 2)
	f.wantUsed(3, 3*smallCall)
}

func TestExpiredRepliesLeaveTheShelfWithoutBeingRemoved(t *testing.T) {
	var s shelf
	s.add(shelved{"old", shelfBytes, 10}, 0)
	equal(t, "removed", len(s.add(shelved{"new", shelfBytes, 20}, 10)), 0)
	equal(t, "bytes", s.bytes, shelfBytes)
}
