package http1

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newClient(t *testing.T, trusted ...*httptest.Server) *Client {
	t.Helper()
	client := &Client{TLS: &tls.Config{RootCAs: x509.NewCertPool()}, Proxy: func(*url.URL) (*url.URL, error) { return nil, nil }}
	for _, server := range trusted {
		client.TLS.RootCAs.AddCert(server.Certificate())
	}
	t.Cleanup(client.Close)
	return client
}

func post(ctx context.Context, client *Client, address string, body ...[]byte) string {
	return call(ctx, client, &Request{Method: http.MethodPost, URL: must(url.Parse(address)), Body: body})
}

// call gives a reply's status and body, or the error.
func call(ctx context.Context, client *Client, r *Request) string {
	response, err := client.Do(ctx, r)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	var text strings.Builder
	if _, err := io.Copy(&text, response.Body); err != nil {
		return err.Error()
	}
	return fmt.Sprint(response.StatusCode, " ", text.String())
}

func want(t *testing.T, got, part string) {
	t.Helper()
	if !strings.Contains(got, part) {
		t.Errorf("got %.200q, want %.200q", got, part)
	}
}

func echo(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintf(w, "%s %s", r.RequestURI, must(io.ReadAll(r.Body)))
}

// listen serves each connection with a function, and counts them.
func listen(t *testing.T, serve func(net.Conn)) (address string, connections *atomic.Int64) {
	t.Helper()
	listener, connections := must(net.Listen("tcp", "127.0.0.1:0")), new(atomic.Int64)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			connections.Add(1)
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return listener.Addr().String(), connections
}

// answer gives one reply to every request.
func answer(reply string) func(net.Conn) {
	return func(conn net.Conn) {
		for requests := bufio.NewReader(conn); ; {
			r, err := http.ReadRequest(requests)
			if err != nil {
				return
			}
			must(io.Copy(io.Discard, r.Body))
			_, _ = io.WriteString(conn, reply)
		}
	}
}

const hello = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello"

func TestBodiesOfAnySizeArriveWholeWithAndWithoutTLS(t *testing.T) {
	plain, secure := httptest.NewServer(http.HandlerFunc(echo)), httptest.NewTLSServer(http.HandlerFunc(echo))
	defer plain.Close()
	defer secure.Close()
	client := newClient(t, secure)
	var callers sync.WaitGroup
	for _, size := range []int{0, 1, oneWrite - 2, oneWrite, 3 << 20} {
		for _, server := range []*httptest.Server{plain, secure, plain, secure} {
			callers.Go(func() {
				middle := bytes.Repeat([]byte("x"), size)
				want(t, post(t.Context(), client, server.URL+"/a%2Fb?q=c d", []byte("<"), middle, nil, []byte(">")), fmt.Sprintf("200 /a%%2Fb?q=c%%20d <%s>", middle))
			})
		}
	}
	callers.Wait()
	want(t, post(t.Context(), newClient(t), secure.URL), "certificate")
}

func TestAConnectionIsUsedAgainOnlyAfterACleanReply(t *testing.T) {
	for name, c := range map[string]struct {
		reply, want string
		connections int64
	}{
		"sized":         {hello, "200 hello", 1},
		"chunked":       {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\n\r\n", "200 hello", 1},
		"empty":         {"HTTP/1.1 204 No Content\r\n\r\n", "204", 1},
		"after hints":   {"HTTP/1.1 103 Early Hints\r\n\r\n" + hello, "200 hello", 1},
		"closing":       {"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 5\r\n\r\nhello", "200 hello", 3},
		"with surplus":  {hello + "HTTP/1.1 500 Another\r\nContent-Length: 0\r\n\r\n", "200 hello", 3},
		"not HTTP":      {"hello there\r\n\r\n", "malformed", 3},
		"switching":     {"HTTP/1.1 101 Switching Protocols\r\n\r\n", "switched protocols", 3},
		"a huge header": {"HTTP/1.1 200 OK\r\nX: " + strings.Repeat("x", maxReplyHeader), "header is over", 3},
		"endless hints": {strings.Repeat("HTTP/1.1 103 Early Hints\r\n\r\n", 3000), "header is over", 3},
	} {
		t.Run(name, func(t *testing.T) {
			address, connections := listen(t, answer(c.reply))
			client := newClient(t)
			for range 3 {
				want(t, post(t.Context(), client, "http://"+address), c.want)
			}
			if connections.Load() != c.connections {
				t.Errorf("three calls took %d connections, want %d", connections.Load(), c.connections)
			}
		})
	}
}

func TestSurplusBehindTLSNeverReachesTheNextCall(t *testing.T) {
	const size = 10_000 // More than the reader buffers, so the surplus stays with TLS.
	var connections atomic.Int64
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/surplus" {
			echo(w, r)
			return
		}
		conn, _, _ := http.NewResponseController(w).Hijack()
		t.Cleanup(func() { conn.Close() })
		fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s%s", size, make([]byte, size), hello)
	}))
	server.TLS = &tls.Config{DynamicRecordSizingDisabled: true, VerifyConnection: func(tls.ConnectionState) error {
		connections.Add(1)
		return nil
	}}
	server.StartTLS()
	defer server.Close()
	client := newClient(t, server)
	want(t, post(t.Context(), client, server.URL+"/surplus"), "200")
	for range 3 {
		want(t, post(t.Context(), client, server.URL+"/next"), "200 /next")
	}
	if connections.Load() != 2 {
		t.Errorf("got %d connections", connections.Load())
	}
}

func TestAReplyThatWasLeftUnreadNeverReachesTheNextCall(t *testing.T) {
	address, connections := listen(t, answer(hello))
	client := newClient(t)
	response, err := client.Do(t.Context(), &Request{Method: http.MethodGet, URL: &url.URL{Scheme: "http", Host: address}})
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()
	if want(t, post(t.Context(), client, "http://"+address), "200 hello"); connections.Load() != 2 {
		t.Errorf("got %d connections", connections.Load())
	}
}

func TestAConnectionThatTheServerClosedIsNotUsed(t *testing.T) {
	for _, server := range []*httptest.Server{httptest.NewServer(http.HandlerFunc(echo)), httptest.NewTLSServer(http.HandlerFunc(echo))} {
		defer server.Close()
		client := newClient(t)
		if server.TLS != nil {
			client = newClient(t, server)
		}
		for range 3 {
			want(t, post(t.Context(), client, server.URL), "200 /")
			server.CloseClientConnections()
			time.Sleep(20 * time.Millisecond) // The news takes a moment to arrive.
		}
	}
}

func TestACallThatGetsNoReplyIsNotSentAgain(t *testing.T) {
	var calls atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		if calls.Add(1) > 1 {
			panic(http.ErrAbortHandler)
		}
	}))
	defer server.Close()
	client := newClient(t)
	want(t, post(t.Context(), client, server.URL), "200")
	if want(t, post(t.Context(), client, server.URL), "EOF"); calls.Load() != 2 {
		t.Errorf("the server had %d calls", calls.Load())
	}
}

func TestARefusalDuringTheUploadIsHeard(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "too large", http.StatusRequestEntityTooLarge)
	}))
	defer server.Close()
	want(t, post(t.Context(), newClient(t), server.URL, make([]byte, 32<<20)), "413 too large")
}

func TestCancellingStopsACallAtAnyStage(t *testing.T) {
	for stage, c := range map[string]struct {
		scheme, reply string
		size          int
	}{
		"the handshake": {scheme: "https"},
		"the upload":    {scheme: "http", size: 32 << 20},
		"the wait":      {scheme: "http"},
		"the body":      {scheme: "http", reply: strings.TrimSuffix(hello, "lo")},
	} {
		ctx, cancel := context.WithCancelCause(t.Context())
		address, _ := listen(t, func(conn net.Conn) {
			_, _ = io.WriteString(conn, c.reply)
			time.Sleep(20 * time.Millisecond)
			cancel(errors.New("closed by the caller"))
			<-t.Context().Done()
		})
		want(t, stage+": "+post(ctx, newClient(t), c.scheme+"://"+address, make([]byte, c.size)), "closed")
	}
}

func TestHeadersCannotChangeTheShapeOfARequest(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(echo))
	defer server.Close()
	client, target := newClient(t), must(url.Parse(server.URL))
	for _, r := range []*Request{
		{Method: "GET / HTTP/1.1\r\nX:", URL: target},
		{Method: http.MethodGet, URL: &url.URL{Scheme: "http", Host: target.Host, RawQuery: "a\r\nX: y"}},
		{Method: http.MethodGet, URL: target, Header: http.Header{"X": {"secret\r\nY: z"}}},
		{Method: http.MethodGet, URL: target, Header: http.Header{"X\r\nY": {"secret"}}},
	} {
		got := call(t.Context(), client, r)
		if want(t, got, "does not allow"); strings.Contains(got, "secret") {
			t.Errorf("the error repeats the value: %s", got)
		}
	}
	framing := http.Header{"Content-Length": {"1"}, "Transfer-Encoding": {"chunked"}, "Host": {"other"}}
	want(t, call(t.Context(), client, &Request{Method: http.MethodPost, URL: target, Header: framing, Body: [][]byte{[]byte("whole")}}), "200 / whole")
}

func join(a, b net.Conn) {
	go func() { _, _ = io.Copy(a, b) }()
	_, _ = io.Copy(b, a)
	b.Close()
}

func TestCallsGoThroughAProxy(t *testing.T) {
	secure := httptest.NewTLSServer(http.HandlerFunc(echo))
	defer secure.Close()
	var tunnels atomic.Int64
	forward := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Proxy-Authorization") != "Basic bWU6cHc=":
			w.WriteHeader(http.StatusProxyAuthRequired)
		case r.Method == http.MethodConnect:
			tunnels.Add(1)
			conn, _, _ := http.NewResponseController(w).Hijack()
			must(io.WriteString(conn, "HTTP/1.1 200 Connected\r\n\r\n"))
			join(conn, must(net.Dial("tcp", r.Host)))
		default:
			echo(w, r)
		}
	})
	plainProxy, secureProxy := httptest.NewServer(forward), httptest.NewTLSServer(forward)
	defer plainProxy.Close()
	defer secureProxy.Close()
	socks, socksConnections := listen(t, func(conn net.Conn) {
		// A greeting with one method is three bytes, and a request for an IPv4 address ten.
		must(io.CopyN(io.Discard, conn, 3))
		must(conn.Write([]byte{5, 0}))
		must(io.CopyN(io.Discard, conn, 10))
		must(conn.Write([]byte{5, 0, 0, 1, 0, 0, 0, 0, 0, 0}))
		join(conn, must(net.Dial("tcp", secure.Listener.Addr().String())))
	})
	through := func(address string) *Client {
		client := newClient(t, secure)
		client.Proxy = func(*url.URL) (*url.URL, error) { return url.Parse(address) }
		return client
	}

	for _, proxy := range []string{plainProxy.URL, secureProxy.URL} {
		client := through(strings.Replace(proxy, "://", "://me:pw@", 1))
		want(t, post(t.Context(), client, secure.URL+"/a", []byte("b")), "200 /a b")
		want(t, post(t.Context(), client, "http://provider.invalid/a", []byte("b")), "200 http://provider.invalid/a b")
		want(t, post(t.Context(), through(proxy), secure.URL), "the proxy answered 407")
	}
	client := through("socks5://" + socks)
	for range 2 {
		want(t, post(t.Context(), client, secure.URL+"/a", []byte("b")), "200 /a b")
	}
	if tunnels.Load() != 2 || socksConnections.Load() != 1 {
		t.Errorf("got %d tunnels and %d SOCKS connections", tunnels.Load(), socksConnections.Load())
	}
}

func TestIdleConnectionsAreClosedInTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var open atomic.Int64
		client := newClient(t)
		client.Dial = func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			open.Add(1)
			go func() {
				answer(hello)(far)
				open.Add(-1)
			}()
			return near, nil
		}
		for _, c := range []struct {
			idle time.Duration
			open int64
		}{{longestIdle - 2*sweepEvery, 1}, {longestIdle + 2*sweepEvery, 0}, {0, 1}} {
			want(t, post(t.Context(), client, "http://provider.invalid"), "200 hello")
			if time.Sleep(c.idle); open.Load() != c.open {
				t.Errorf("after %v, %d are open", c.idle, open.Load())
			}
		}
		client.Close()
		if synctest.Wait(); open.Load() != 0 {
			t.Error("closing the client left one open")
		}
	})
}
