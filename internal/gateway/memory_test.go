package gateway

import (
	"bufio"
	"compress/gzip"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/mockprovider"
	"github.com/masu/masu/internal/reply"
)

func TestCallsPastTheOpenLimitAreRefused(t *testing.T) {
	f := start(t, setup{answer: newGate().stall, settings: func(s *Settings) { s.MaxOpenCalls = 1 }})
	f.open(chatPath, streamedChat)
	r := f.post(chatPath, plainChat, "Accept-Language", "ja").want(t, 503, reply.Overloaded).wantText(t, "混み合って")
	equal(t, "X-Should-Retry", r.header.Get("X-Should-Retry"), "true")
}

func gzipped(text string) string {
	var packed strings.Builder
	packer := gzip.NewWriter(&packed)
	_, _ = io.WriteString(packer, text)
	_ = packer.Close()
	return packed.String()
}

func padded(size int) string {
	body := shapes[0].body("gratis", "", 500)
	return shapes[0].body("gratis", strings.Repeat("x", size-len(body)), 500)
}

func TestBodyLimitHoldsHoweverTheBodyIsSent(t *testing.T) {
	const limit = 3 << 20
	var want atomic.Int64
	f := start(t, setup{plan: onlyMoney(), settings: func(s *Settings) { s.MaxBodyBytes = limit }, answer: func(r *mockprovider.Request) mockprovider.Answer {
		equal(t, "the provider's body is whole and plain", string(r.Body) == padded(int(want.Load())) && r.HTTP.Header.Get("Content-Encoding") == "", true)
		return mockprovider.Small()
	}})
	for _, size := range []int{smallestBuffer, smallestBuffer + 1, smallBuffer, smallBuffer + 1, 1 << 20, limit, limit + 1, 3 * limit} {
		want.Store(int64(size))
		body, status, code := padded(size), 200, masu.Code("")
		if size > limit {
			status, code = 413, "too_large"
		}
		f.post(chatPath, body).want(t, status, code)
		f.post(chatPath, gzipped(body), "Content-Encoding", "gzip").want(t, status, code)
		f.do(f.request(http.MethodPost, chatPath, io.MultiReader(strings.NewReader(body)))).want(t, status, code)
	}
	equal(t, "buffered", f.buffered(), 0)
}

func TestClientThatSendsEverythingFirstStillReadsItsRefusal(t *testing.T) {
	f := start(t, setup{settings: func(s *Settings) { s.MaxBodyBytes = 8 << 20 }})
	conn, err := net.Dial("tcp", strings.TrimPrefix(f.url, "http://"))
	must(t, err)
	defer conn.Close()
	must(t, f.request(http.MethodPost, chatPath, strings.NewReader(padded(30<<20))).Write(conn))
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must(t, err)
	defer response.Body.Close()
	equal(t, "status", response.StatusCode, 413)
}

func TestLargeBodiesTakeTurnsAndAreFreedOnceSent(t *testing.T) {
	const calls, budget = 24, 8 << 20
	var f *fixture
	var arrived atomic.Int64
	all := newGate()
	f = start(t, setup{plan: onlyMoney(), settings: func(s *Settings) { s.MaxBodyBytes, s.MaxBufferedBytes = 2<<20, budget }, answer: func(r *mockprovider.Request) mockprovider.Answer {
		if buffered := f.buffered(); buffered > budget {
			t.Errorf("%d bytes are buffered", buffered)
		}
		// No call is answered until all are here, which they can be only if sent bodies are freed.
		if arrived.Add(1) == calls {
			all.open()
		}
		all.wait(r.HTTP)
		return mockprovider.Small()
	}})
	body := padded(2 << 20)
	together(calls, func(i int) {
		request := f.request(http.MethodPost, chatPath, strings.NewReader(body))
		if i%4 != 0 {
			request.ContentLength = -1
		}
		f.do(request).wantOK(t)
		all.open()
	})
	equal(t, "buffered", f.buffered(), 0)
}

func TestOpenStreamsDoNotKeepTheirRequests(t *testing.T) {
	const streams, size = 8, 4 << 20
	f := start(t, setup{provider: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scripted(sse, wordEvent)(w, r)
		<-r.Context().Done()
	})})
	live := func() int64 {
		// The second collection empties the pools.
		runtime.GC()
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	body := `{"stream":true,` + padded(size)[1:]
	before := live()
	for range streams {
		readUntil(t, f.open(chatPath, body), "word")
	}
	if grown := live() - before; grown > size {
		t.Errorf("%d open streams keep %d bytes", streams, grown)
	}
	runtime.KeepAlive(body)
}

func TestOneEndUserCannotTakeAllTheMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := budget{byUser: map[string]int64{}}
		take := func(user string, bytes int64) bool {
			return memory.take(t.Context(), &claim{bytes: bytes, total: 128 << 20, user: user})
		}
		equal(t, "a user's first large body", take("u1", 32<<20), true)
		equal(t, "the same user's second", take("u1", 32<<20), false)
		equal(t, "other callers'", take("u2", 32<<20) && take("", 32<<20), true)
		equal(t, "one too many", take("", 32<<20), false)
		equal(t, "an ordinary prompt", take("u3", 128<<10), true)
	})
}
