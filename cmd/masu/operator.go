package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/config"
	"github.com/masu/masu/internal/server"
	"github.com/masu/masu/store/embedded"
)

// operator is a client of the admin API, which is how every operator command does its work.
type operator struct {
	ctx      context.Context
	cfg      *config.Config
	client   *http.Client
	url, key string
}

// operate runs a command against the store, with an admin API of its own. If a running
// server has locked the store's folder, it uses that server's instead.
func (g *globals) operate(command func(*operator) error) (err error) {
	cfg, err := g.load(config.LoadForOperator)
	if err != nil {
		return err
	}
	if _, err := os.Stat(cfg.Store.Folder); cfg.Store.Folder != "" && errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no store at %s yet; masu serve makes it", cfg.Store.Folder)
	}
	ctx, stop := interruptible()
	defer stop()
	o := &operator{ctx: ctx, cfg: cfg}
	store, err := server.OpenStore(ctx, cfg.Store, quietLogger())
	switch {
	case errors.Is(err, embedded.ErrLocked):
		return o.viaServer(command)
	case err != nil:
		return err
	}
	defer func() { err = errors.Join(err, store.Close(), keepOwner(cfg.Store.Folder)) }()
	return o.inProcess(store, command)
}

func interruptible() (context.Context, context.CancelFunc) {
	return signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
}

func quietLogger() *slog.Logger {
	return server.NewLogger(os.Stderr, config.Log{Level: slog.LevelWarn})
}

func (o *operator) viaServer(command func(*operator) error) error {
	admin := o.cfg.Admin
	if admin == nil {
		return errors.New("masu is running, and has no admin listener to ask; add an admin section and restart it, or stop it first")
	}
	transport := &http.Transport{}
	if admin.Certificate != nil {
		// The certificate need not name this address: it is trusted for being the very one in the file.
		transport.TLSClientConfig = &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
			if !state.PeerCertificates[0].Equal(admin.Certificate.Leaf) {
				return errors.New("it has another certificate than admin.tls.cert; send it SIGHUP if that was renewed")
			}
			return nil
		}}
	}
	o.client, o.url, o.key = &http.Client{Transport: transport}, server.LocalURL(admin.Listener), admin.Key
	return command(o)
}

func (o *operator) inProcess(store masu.Store, command func(*operator) error) (err error) {
	o.key = rand.Text()
	api, stop, err := server.AdminOnly(o.ctx, o.cfg, store, o.key, server.Options{Version: buildVersion(), Logger: quietLogger()})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stop()) }()
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	local := &http.Server{Handler: api, ReadHeaderTimeout: time.Minute}
	go func() { _ = local.Serve(socket) }() // A failure shows in the command's own request.
	defer local.Close()
	o.client, o.url = &http.Client{Transport: &http.Transport{}}, "http://"+socket.Addr().String()
	return command(o)
}

// stream makes a request, with a JSON body unless that is nil, and hands a successful answer to read.
func (o *operator) stream(method, path string, body any, read func(io.Reader) error) error {
	var encoded []byte
	if body != nil {
		var err error
		if encoded, err = json.Marshal(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(o.ctx, method, o.url+path, bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + o.key}, "Content-Type": {"application/json"}, "Accept-Language": {"en"}}
	response, err := o.client.Do(request)
	if err != nil {
		return fmt.Errorf("the store is in use, but its admin listener did not answer (%w); if it is on another address, give --admin-listen", err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 == 2 {
		return read(response.Body)
	}
	var problem struct {
		Message string `json:"message"`
	}
	switch err := json.UnmarshalRead(response.Body, &problem); {
	case response.StatusCode == http.StatusUnauthorized:
		return fmt.Errorf("the server at %s has another admin key than the file; send it SIGHUP if the key was changed", o.url)
	case err != nil || problem.Message == "":
		return fmt.Errorf("the server at %s answered %s", o.url, response.Status)
	}
	return errors.New(problem.Message)
}

// output is the flag of commands that print an answer of the admin API.
type output struct {
	JSON bool `help:"Print the admin API's JSON."`
}

// ask makes a request, and prints the answer as JSON or with show.
func ask[Answer any](o *operator, out output, method, path string, body any, show func(*Answer) error) error {
	return o.stream(method, path, body, func(r io.Reader) error {
		if out.JSON {
			_, err := io.Copy(os.Stdout, r)
			return err
		}
		var answer Answer
		if err := json.UnmarshalRead(r, &answer); err != nil {
			return err
		}
		return show(&answer)
	})
}

// number is a JSON number as it was written, so that money stays exact.
type number = jsontext.Value
