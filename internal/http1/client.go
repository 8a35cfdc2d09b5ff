// Package http1 makes HTTP/1.1 calls on the caller's own goroutine.
//
// net/http's Transport passes each call between three goroutines, and may still be reading a request's body
// when the call has returned. Here a body is sent straight from its buffer, which is then free.
// net/http still parses the replies. No call is ever sent twice, and no redirect is followed.
package http1

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
)

// Client keeps connections for reuse. The zero value is ready to use, and its fields must not change once it is.
type Client struct {
	// Proxy picks an HTTP, HTTPS or SOCKS5 proxy for an address. It defaults to what the environment names.
	Proxy func(*url.URL) (*url.URL, error)
	// TLS and Dial replace the system's roots and its network, for tests.
	TLS  *tls.Config
	Dial func(ctx context.Context, network, address string) (net.Conn, error)

	idle pool
}

// Request is a call whose body is in memory.
type Request struct {
	Method string
	URL    *url.URL
	Header http.Header
	// Body is sent piece after piece.
	Body [][]byte
	// Sent, if set, is called when Body is no longer needed, before the wait for a reply.
	Sent func()
}

// Do makes a call. The context also bounds the reading of the reply's body, which must be closed.
// Of the context's [httptrace.ClientTrace], GetConn and GotFirstResponseByte are called.
func (client *Client) Do(ctx context.Context, r *Request) (*http.Response, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	trace := httptrace.ContextClientTrace(ctx)
	if trace != nil && trace.GetConn != nil {
		trace.GetConn(address(r.URL))
	}
	c := client.idle.take(originOf(r.URL))
	if c == nil {
		var err error
		if c, err = client.connect(ctx, r.URL); err != nil {
			return nil, err
		}
	}
	stop := context.AfterFunc(ctx, c.close)
	sendErr := c.send(r)
	if r.Sent != nil {
		r.Sent()
	}
	// A server that refuses a body may say why, and hang up, before all of it is sent.
	response, err := c.receive(r.Method)
	if err != nil {
		stop()
		c.close()
		return nil, cmp.Or(context.Cause(ctx), sendErr, err)
	}
	if trace != nil && trace.GotFirstResponseByte != nil {
		trace.GotFirstResponseByte()
	}
	response.Body = &replyBody{source: response.Body, conn: c, pool: &client.idle, stop: stop, lasts: sendErr == nil && !response.Close}
	return response, nil
}

// Close closes the idle connections, and the others as their calls end.
func (client *Client) Close() { client.idle.close() }
