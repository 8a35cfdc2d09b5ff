//go:build linux

package main

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// A reply is what the mock provider answers: a JSON body, or a stream of events.
type reply struct {
	status int // 200 if zero
	body   string
	events []string
	delay  time.Duration
	// pause, if set, is awaited after the first event.
	pause <-chan struct{}
	// cut drops the connection in place of ending the stream.
	cut bool
}

// writes lays the reply out as HTTP. Each event is a write of its own, as a real provider's is.
func (r *reply) writes() [][]byte {
	if r.events == nil {
		const format = "HTTP/1.1 %d Mock\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"
		return [][]byte{fmt.Appendf(nil, format, max(r.status, 200), len(r.body), r.body)}
	}
	writes := make([][]byte, len(r.events))
	writes[0] = []byte("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
	for i, event := range r.events {
		writes[i] = fmt.Appendf(writes[i], "%x\r\n%s\r\n", len(event), event)
	}
	if last := len(writes) - 1; !r.cut {
		writes[last] = append(writes[last], "0\r\n\r\n"...)
	}
	return writes
}

// A provider answers with its replies in turn. It shares the cores with what is being measured,
// so it does without net/http, and reads no more of a request than its length.
type provider struct {
	addr, url string
	// certificate is the file that makes an HTTPS provider trusted.
	certificate string
	replies     []*reply
	writes      map[*reply][][]byte
	calls       atomic.Int64
	conns       sync.Map
}

// providerFor starts a provider that gives the job's reply, or else the given ones in turn.
func (r *rig) providerFor(j job, replies ...*reply) (*provider, error) {
	if replies == nil {
		replies = []*reply{cmp.Or(j.call.reply, smallChat.reply)}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &provider{addr: listener.Addr().String(), replies: replies, writes: map[*reply][][]byte{}}
	for _, reply := range replies {
		p.writes[reply] = reply.writes()
	}
	r.cleanups = append(r.cleanups, func() { listener.Close() })
	accepted := listener
	if p.url = "http://" + p.addr; j.https {
		if accepted, err = p.secure(r, listener); err != nil {
			return nil, err
		}
	}
	go func() {
		for conn, err := accepted.Accept(); err == nil; conn, err = accepted.Accept() {
			go p.serve(conn)
		}
	}()
	return p, nil
}

// secure borrows the certificate that package httptest has for loopback.
func (p *provider) secure(r *rig, listener net.Listener) (_ net.Listener, err error) {
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	p.url = "https://" + p.addr
	p.certificate, err = r.write("provider.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})))
	return tls.NewListener(listener, lender.TLS), err
}

func (p *provider) serve(conn net.Conn) {
	p.conns.Store(conn, nil)
	defer p.conns.Delete(conn)
	defer conn.Close()
	requests := bufio.NewReaderSize(conn, 64<<10)
	for skipRequest(requests) == nil {
		reply := p.replyTo(p.calls.Add(1))
		time.Sleep(reply.delay)
		for _, write := range p.writes[reply] {
			if _, err := conn.Write(write); err != nil {
				return
			}
			if reply.pause != nil {
				<-reply.pause
			}
		}
		if reply.cut {
			return
		}
	}
}

func (p *provider) replyTo(turn int64) *reply { return p.replies[turn%int64(len(p.replies))] }

// hangUp closes the connections that the gateway keeps for reuse.
func (p *provider) hangUp() {
	for conn := range p.conns.Range {
		conn.(net.Conn).Close()
	}
}

func skipRequest(r *bufio.Reader) error {
	length := 0
	for {
		line, err := r.ReadSlice('\n')
		if err != nil {
			return err
		}
		if len(line) == len("\r\n") {
			_, err = r.Discard(length)
			return err
		}
		if name, value, _ := bytes.Cut(line, []byte(":")); bytes.EqualFold(name, []byte("Content-Length")) {
			if length, err = strconv.Atoi(string(bytes.TrimSpace(value))); err != nil {
				return err
			}
		}
	}
}
