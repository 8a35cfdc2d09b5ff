package gateway

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/mockprovider"
	"github.com/masu/masu/internal/reply"
)

// awaitHangUp waits until the gateway has noticed that every caller has gone.
func (f *fixture) awaitHangUp() {
	f.t.Helper()
	eventually(f.t, "the callers have gone", func() bool {
		f.gateway.open.mu.Lock()
		defer f.gateway.open.mu.Unlock()
		return !slices.ContainsFunc(f.gateway.open.calls, func(c *call) bool { return c.r.Context().Err() == nil })
	})
}

func (f *fixture) buffered() int64 {
	f.gateway.memory.mu.Lock()
	defer f.gateway.memory.mu.Unlock()
	return f.gateway.memory.used
}

// hangUp makes a call, and leaves once the provider has stalled on it.
func (f *fixture) hangUp(path, body string, stream bool) {
	f.t.Helper()
	if stream {
		reply := f.open(path, body)
		readUntil(f.t, reply, "Hello")
		reply.Close()
	} else {
		ctx, cancel := context.WithCancel(context.Background())
		go f.do(f.request(http.MethodPost, path, strings.NewReader(body)).WithContext(ctx))
		eventually(f.t, "the provider has the call", func() bool { return f.reached.Load() > 0 })
		cancel()
	}
	f.awaitHangUp()
}

func TestCallerWhoHangsUpPaysExactly(t *testing.T) {
	for _, s := range shapes {
		stalled := newGate()
		f := start(t, setup{answer: stalled.stall})
		f.hangUp(s.pathFor("m"), s.body("m", prompt, 500), s.last != "")
		stalled.open()
		record := f.ended(1)[0]
		equal(t, s.name+": hung up, and exact", record.HungUp && !record.Spend.Estimated, true)
		f.wantUsed(1, smallCall)
	}
}

func TestCancelledCallIsChargedAnEstimate(t *testing.T) {
	for _, s := range shapes {
		f := start(t, setup{answer: newGate().stall, upstream: func(up *Upstream) { up.CancelOnHangUp = true }})
		f.hangUp(s.pathFor("m"), s.body("m", prompt, 500), s.last != "")
		record := f.ended(1)[0]
		if !record.Spend.Estimated || record.Spend.Cost <= 0 || record.Spend.Cost > record.Held {
			t.Errorf("%s: charged %+v of $%s held", s.name, record.Spend, record.Held)
		}
		f.wantUsed(1, record.Spend.Cost)
	}
}

func TestEachEventIsFlushedAtOnce(t *testing.T) {
	for _, s := range shapes {
		if s.last == "" {
			continue
		}
		stalled := newGate()
		f := start(t, setup{answer: stalled.stall})
		stream := f.open(s.pathFor("m"), s.body("m", prompt, 500))
		readUntil(t, stream, "Hello")
		stalled.open()
		readUntil(t, stream, s.last)
	}
}

func TestFinishedStreamEndsThoughTheProviderLingers(t *testing.T) {
	f := start(t, setup{provider: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scripted(sse, wordEvent, usageEvent, doneEvent)(w, r)
		<-r.Context().Done()
	})})
	equal(t, "body", f.post(chatPath, streamedChat).wantOK(t).body, wordEvent+doneEvent)
	f.wantUsed(1, smallCall)
}

func TestProviderConnectionsAreUsedAgain(t *testing.T) {
	var peers sync.Map
	f := start(t, setup{answer: func(r *mockprovider.Request) mockprovider.Answer {
		peers.Store(r.HTTP.RemoteAddr, true)
		return mockprovider.Small()
	}})
	for _, s := range shapes {
		f.post(s.pathFor("m"), s.body("m", prompt, 500)).wantOK(t)
	}
	connections := 0
	for range peers.Range {
		connections++
	}
	// A stream's connection can return to the pool just after the next call has looked there.
	if connections > 3 {
		t.Errorf("%d calls took %d connections", len(shapes), connections)
	}
}

func TestTLSWorksOnBothSidesAndHTTP2OnTheCallers(t *testing.T) {
	var trusted *http.Transport
	var overHTTP2 atomic.Int64
	f := start(t, setup{
		serve: func(handler http.Handler) string {
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.ProtoMajor == 2 {
					overHTTP2.Add(1)
				}
				handler.ServeHTTP(w, r)
			}))
			server.EnableHTTP2 = true
			server.StartTLS()
			t.Cleanup(server.Close)
			trusted = server.Client().Transport.(*http.Transport)
			return server.URL
		},
	})
	f.client.Transport, f.gateway.providers.TLS = trusted, trusted.TLSClientConfig.Clone()
	for _, s := range shapes {
		f.post(s.pathFor("m"), s.body("m", strings.Repeat("x", 100_000), 500)).wantOK(t).wantText(t, "the mock.")
	}
	equal(t, "calls over HTTP/2", overHTTP2.Load(), int64(len(shapes)))
	f.wantUsed(int64(len(shapes)), masu.Money(len(shapes))*smallCall)
}

// pipes is a network in memory, on which a test's clock can jump.
type pipes struct {
	net.Listener
	conns chan net.Conn
	done  gate
}

func (p pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.done.opened:
		return nil, net.ErrClosed
	}
}

func (p pipes) Close() error {
	p.done.open()
	return nil
}

func (p pipes) Addr() net.Addr { return &net.TCPAddr{} }

// startInBubble is start for synctest.
func startInBubble(t *testing.T, s setup) *fixture {
	servers := map[string]pipes{}
	s.limiter.Now = time.Now
	s.serve = func(handler http.Handler) string {
		address, server := fmt.Sprint("127.0.0.1:", len(servers)+1), &http.Server{Handler: handler}
		listener := pipes{conns: make(chan net.Conn), done: newGate()}
		servers[address] = listener
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(func() { _ = server.Close() })
		return "http://" + address
	}
	dial := func(_ context.Context, _, address string) (net.Conn, error) {
		near, far := net.Pipe()
		servers[address].conns <- far
		return near, nil
	}
	f := start(t, s)
	f.gateway.providers.Dial, f.client.Transport = dial, &http.Transport{DialContext: dial}
	return f
}

func TestLongGenerationOutlivesEveryTimeoutAndLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f *fixture
		f = startInBubble(t, setup{
			upstream: func(up *Upstream) { up.IdleTimeout = 300 * time.Second },
			answer: func(*mockprovider.Request) mockprovider.Answer {
				time.Sleep(90 * time.Second)
				answer := mockprovider.Small()
				answer.Pieces = slices.Repeat([]string{"word"}, 15)
				answer.Before = func(int) {
					time.Sleep(time.Minute)
					used, held := f.standing()
					equal(t, "held, and not expired", held[masu.Requests] == 1 && used == masu.Amounts{}, true)
				}
				return answer
			},
		})
		f.post(chatPath, streamedChat).wantOK(t).wantText(t, "[DONE]")
		f.wantUsed(1, smallCall)
	})
}

func TestSlowSendersAreCutAndSteadyOnesAreNot(t *testing.T) {
	for name, c := range map[string]struct {
		size   int
		pause  time.Duration
		status int
	}{
		"stalled":   {100_000, 40 * time.Second, 408},
		"trickling": {10, 5 * time.Second, 408},
		"steady":    {100_000, 5 * time.Second, 200},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := startInBubble(t, setup{})
				body, send := io.Pipe()
				var sender sync.WaitGroup
				defer sender.Wait()
				defer body.Close()
				sender.Go(func() {
					for range 20 {
						if _, err := send.Write(bytes.Repeat([]byte(" "), c.size)); err != nil {
							return
						}
						time.Sleep(c.pause)
					}
					_, _ = io.WriteString(send, shapes[0].body("gratis", prompt, 0))
					send.Close()
				})
				equal(t, "status", f.do(f.request(http.MethodPost, chatPath, body)).status, c.status)
				f.ended(1)
				equal(t, "buffered", f.buffered(), 0)
			})
		})
	}
}

func TestSlowReaderIsDroppedAndStillPaysExactly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startInBubble(t, setup{provider: scripted(sse, strings.Repeat(wordEvent, 5000), usageEvent, doneEvent)})
		f.open(chatPath, streamedChat)
		time.Sleep(time.Minute)
		equal(t, "hung up", f.ended(1)[0].HungUp, true)
		f.wantUsed(1, smallCall)
	})
}

func TestAbortedStreamsLeaveNothingBehind(t *testing.T) {
	const streams = 1000
	f := start(t, setup{plan: onlyMoney(), answer: newGate().stall, upstream: func(up *Upstream) { up.IdleTimeout = 3 * time.Second }})
	baseline, body := runtime.NumGoroutine(), shapes[1].body("gratis", prompt, 500)
	together(10, func(int) {
		for range streams / 10 {
			f.open(chatPath, body).Close()
		}
	})
	f.ended(streams)
	eventually(t, "goroutines, and with them connections, are back at the baseline", func() bool { return runtime.NumGoroutine() <= baseline })
	open, err := f.store.Holds(t.Context(), masu.HoldQuery{State: masu.Open, To: masu.Never, Limit: 10})
	must(t, err)
	equal(t, "open holds", len(open), 0)
}

func TestShutdownWaitsForCallsWhoseCallersHaveGone(t *testing.T) {
	stalled := newGate()
	f := start(t, setup{answer: stalled.stall})
	f.hangUp(chatPath, streamedChat, true)
	stream := f.open(chatPath, streamedChat)
	stopped := make(chan error)
	go func() { stopped <- f.gateway.Shutdown(t.Context()) }()
	eventually(t, "new calls are refused", func() bool { return f.send("GET", "/openai/v1/models").status == 503 })
	stalled.open()
	must(t, <-stopped)
	f.wantUsed(2, 2*smallCall)
	readUntil(t, stream, "[DONE]")
}

func TestShutdownSettlesWhatItMustCut(t *testing.T) {
	f := start(t, setup{answer: newGate().stall})
	stream := f.open(chatPath, streamedChat)
	readUntil(t, stream, "Hello")
	plain := make(chan result)
	go func() { plain <- f.post(chatPath, chatBody(`"max_tokens":500,`)) }()
	eventually(t, "the provider has both calls", func() bool { return f.reached.Load() == 2 })

	over, cancel := context.WithCancel(t.Context())
	cancel()
	if err := f.gateway.Shutdown(over); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	var total masu.Money
	for _, record := range f.ended(2) {
		equal(t, "an estimate above zero", record.Spend.Estimated && record.Spend.Cost > 0, true)
		total += record.Spend.Cost
	}
	f.wantUsed(2, total)
	(<-plain).want(t, 503, reply.Overloaded)
	if _, err := io.ReadAll(stream); err == nil {
		t.Error("the cut stream looks whole")
	}
}

func TestReloadLeavesRunningCallsAlone(t *testing.T) {
	stalled := newGate()
	f := start(t, setup{answer: stalled.stall})
	stream := f.open(chatPath, streamedChat)
	f.settings.Upstreams = map[string]Upstream{"broken": {API: "none"}}
	if f.gateway.Reload(f.settings) == nil {
		t.Error("faulty settings were taken")
	}
	f.send("GET", "/openai/v1/models").wantOK(t)
	f.settings.Upstreams = nil
	must(t, f.gateway.Reload(f.settings))
	f.send("GET", "/openai/v1/models").want(t, 404, "unknown_route")
	stalled.open()
	readUntil(t, stream, "[DONE]")
	f.wantUsed(1, smallCall)
}
