package http1

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"
)

// connectWithin covers the dial, any proxy and the TLS handshake.
const connectWithin = 20 * time.Second

var usualPorts = map[string]string{"http": "80", "https": "443"}

// sessions lets a new connection resume an earlier one's TLS session.
var sessions = tls.NewLRUClientSessionCache(0)

func address(u *url.URL) string {
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), usualPorts[u.Scheme]))
}

func (client *Client) connect(ctx context.Context, target *url.URL) (*conn, error) {
	pickProxy := client.Proxy
	if pickProxy == nil {
		pickProxy = httpproxy.FromEnvironment().ProxyFunc()
	}
	via, err := pickProxy(target)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectWithin)
	defer cancel()

	c := &conn{origin: originOf(target)}
	if via != nil && strings.HasPrefix(via.Scheme, "socks5") {
		c.socket, err = dialSOCKS(ctx, via, target)
		via = nil
	} else {
		c.socket, err = client.dial(ctx, cmp.Or(via, target))
	}
	if err != nil {
		return nil, err
	}
	c.speakOver(c.socket)
	defer context.AfterFunc(ctx, c.close)()
	if via != nil {
		err = client.passProxy(c, via, target)
	}
	if err == nil {
		err = client.secure(c, target)
	}
	if err != nil {
		c.close()
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return c, nil
}

func (client *Client) dial(ctx context.Context, to *url.URL) (net.Conn, error) {
	if client.Dial != nil {
		return client.Dial(ctx, "tcp", address(to))
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address(to))
}

func dialSOCKS(ctx context.Context, via, target *url.URL) (net.Conn, error) {
	dialer, err := proxy.FromURL(via, proxy.Direct)
	if err != nil {
		return nil, err
	}
	return dialer.(proxy.ContextDialer).DialContext(ctx, "tcp", address(target))
}

// secure begins TLS with a peer, if its address asks for it.
func (client *Client) secure(c *conn, peer *url.URL) error {
	if peer.Scheme != "https" {
		return nil
	}
	config := cmp.Or(client.TLS, &tls.Config{ClientSessionCache: sessions}).Clone()
	config.ServerName, config.NextProtos = peer.Hostname(), []string{"http/1.1"}
	stream := tls.Client(c.stream, config)
	c.speakOver(stream)
	return stream.Handshake()
}

// passProxy has a proxy open a tunnel to an HTTPS server. Plain requests are given to the proxy itself.
func (client *Client) passProxy(c *conn, via, target *url.URL) error {
	if err := client.secure(c, via); err != nil {
		return err
	}
	var credentials string
	if via.User != nil {
		password, _ := via.User.Password()
		credentials = "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(via.User.Username()+":"+password)) + "\r\n"
	}
	if target.Scheme == "http" {
		c.forwarded = &credentials
		return nil
	}
	if _, err := fmt.Fprintf(c.stream, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n%s\r\n", address(target), credentials); err != nil {
		return err
	}
	response, err := c.receive(http.MethodHead) //nolint:bodyclose // Like a reply to HEAD, it has no body.
	if err == nil && response.StatusCode != http.StatusOK {
		return fmt.Errorf("the proxy answered %d", response.StatusCode)
	}
	return err
}
