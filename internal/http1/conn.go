package http1

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"
)

const (
	maxReplyHeader = 64 << 10
	// oneWrite is the size up to which copying a body costs less than sending it apart from the header.
	oneWrite = 8 << 10
)

// conn is a connection, with one call on it at most.
type conn struct {
	origin origin
	// socket is the network's own connection. Calls go through stream, which may add TLS.
	socket, stream net.Conn
	// forwarded is set if the other end is a proxy that reads each request, and has the header lines for it.
	forwarded *string
	limit     io.LimitedReader
	replies   *bufio.Reader
	idleSince time.Time
}

func (c *conn) speakOver(stream net.Conn) {
	c.stream, c.limit.R = stream, stream
	c.replies = bufio.NewReader(&c.limit)
}

func (c *conn) close() { _ = c.socket.Close() }

var heads = sync.Pool{New: func() any { return new([]byte) }}

func (c *conn) send(r *Request) (err error) {
	length := 0
	for _, piece := range r.Body {
		length += len(piece)
	}
	head := heads.Get().(*[]byte)
	defer heads.Put(head)
	if *head, err = c.appendHead((*head)[:0], r, length); err != nil {
		c.close() // No reply will come.
		return err
	}
	if length > oneWrite {
		pieces := append(net.Buffers{*head}, r.Body...)
		_, err = pieces.WriteTo(c.stream)
		return err
	}
	for _, piece := range r.Body {
		*head = append(*head, piece...)
	}
	_, err = c.stream.Write(*head)
	return err
}

func (c *conn) appendHead(head []byte, r *Request, length int) ([]byte, error) {
	// A query is kept as it was given, and HTTP/2 lets it have spaces.
	target := strings.ReplaceAll(r.URL.RequestURI(), " ", "%20")
	if !httpguts.ValidHeaderFieldName(r.Method) || !httpguts.ValidHeaderFieldValue(target) {
		return head, errors.New("the method or the address has a character that HTTP does not allow")
	}
	if c.forwarded != nil {
		target = "http://" + r.URL.Host + target
	}
	head = appendAll(head, r.Method, " ", target, " HTTP/1.1\r\nHost: ", r.URL.Host, "\r\n")
	for name, values := range r.Header {
		if name == "Host" || name == "Content-Length" || name == "Transfer-Encoding" {
			continue
		}
		for _, value := range values {
			if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
				return head, fmt.Errorf("the header %q has a character that HTTP does not allow", name)
			}
			head = appendAll(head, name, ": ", value, "\r\n")
		}
	}
	if c.forwarded != nil {
		head = append(head, *c.forwarded...)
	}
	if length > 0 || (r.Method != http.MethodGet && r.Method != http.MethodHead) {
		head = append(strconv.AppendInt(append(head, "Content-Length: "...), int64(length), 10), "\r\n"...)
	}
	return append(head, "\r\n"...), nil
}

func appendAll(text []byte, parts ...string) []byte {
	for _, part := range parts {
		text = append(text, part...)
	}
	return text
}

// receive reads up to the body of the final reply, past any such as 103 Early Hints.
func (c *conn) receive(method string) (*http.Response, error) {
	var request *http.Request // It matters only where the reply has no body.
	if method == http.MethodHead {
		request = &http.Request{Method: method}
	}
	for c.limit.N = maxReplyHeader; ; {
		response, err := http.ReadResponse(c.replies, request)
		switch {
		case err != nil && c.limit.N == 0:
			return nil, fmt.Errorf("the reply's header is over %d bytes", maxReplyHeader)
		case err != nil:
			return nil, err
		case response.StatusCode == http.StatusSwitchingProtocols:
			return nil, errors.New("the server switched protocols unasked")
		case response.StatusCode >= http.StatusOK:
			c.limit.N = math.MaxInt64
			return response, nil
		}
	}
}

// staysQuiet reports whether nothing, not even the connection's end, can be read within a time.
func (c *conn) staysQuiet(wait time.Duration) bool {
	_ = c.socket.SetReadDeadline(time.Now().Add(wait)) // If it is closed, the read says so.
	_, err := c.replies.Peek(1)
	return errors.Is(err, os.ErrDeadlineExceeded) && c.socket.SetReadDeadline(time.Time{}) == nil
}

// replyBody frees its connection as soon as it has been read to the end.
type replyBody struct {
	source io.Reader
	conn   *conn
	pool   *pool
	// stop keeps the call's context from closing the connection, and reports whether that was in time.
	stop func() bool
	// lasts says that the connection may take another call.
	lasts bool
	err   error
}

func (b *replyBody) Read(p []byte) (int, error) {
	if b.err != nil {
		return 0, b.err
	}
	n, err := b.source.Read(p)
	if err != nil {
		b.end(err)
	}
	return n, err
}

func (b *replyBody) Close() error {
	if b.err == nil {
		b.end(http.ErrBodyReadAfterClose)
	}
	return nil
}

func (b *replyBody) end(err error) {
	if b.err = err; b.stop() && b.lasts && errors.Is(err, io.EOF) {
		b.pool.put(b.conn)
	} else {
		b.conn.close()
	}
}
