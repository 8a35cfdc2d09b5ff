package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/masu/masu/internal/config"
	"github.com/masu/masu/internal/server"
)

type initCommand struct{}

func (initCommand) Run(g *globals) error {
	if err := config.WriteStarter(g.file(), string(g.Listen), string(g.AdminListen)); err != nil {
		return err
	}
	_, err := fmt.Printf("Wrote %s, with fresh keys and the plans free and paid.\n", g.file())
	return err
}

type serveCommand struct{}

func (serveCommand) Run(g *globals) (err error) {
	// Signals are caught from the start, so that an early SIGHUP does not end the process.
	reloads, stops := make(chan os.Signal, 1), make(chan os.Signal, 2)
	signal.Notify(reloads, syscall.SIGHUP)
	signal.Notify(stops, os.Interrupt, syscall.SIGTERM)
	tuneRuntime()

	// A named file that is missing is more likely a slip than a first run.
	_, err = os.Lstat(g.file())
	firstRun := g.Config == "" && errors.Is(err, fs.ErrNotExist)
	if firstRun {
		if err := (initCommand{}).Run(g); err != nil {
			return err
		}
		defer func() {
			if firstRun { // It failed before the welcome, which the next run must still give.
				err = errors.Join(err, fmt.Errorf("%s has been removed, so the next run starts afresh", g.file()), os.Remove(g.file()))
			}
		}()
	}
	cfg, err := g.load(config.Load)
	if err != nil {
		return err
	}
	logger := server.NewLogger(os.Stderr, cfg.Log)
	slog.SetDefault(logger)

	ctx, stopWaiting := interruptible()
	defer stopWaiting()
	store, err := server.OpenStore(ctx, cfg.Store, logger)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close(), keepOwner(cfg.Store.Folder)) }()
	s, err := server.New(ctx, cfg, store, server.Options{Version: buildVersion(), Logger: logger})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	listeners, err := s.Listen()
	if err != nil {
		return err
	}
	logger.Info("serving", "url", listeners.PublicURL, "admin", listeners.AdminURL, "version", buildVersion(),
		"upstreams", strings.Join(slices.Sorted(maps.Keys(cfg.Gateway.Upstreams)), ","))
	if firstRun {
		welcome(cfg, listeners)
		firstRun = false
	}
	return g.obeySignals(s, listeners, reloads, stops)
}

func (g *globals) obeySignals(s *server.Server, listeners *server.Listeners, reloads, stops <-chan os.Signal) error {
	for {
		select {
		case <-reloads:
			g.reload(s)
		case err := <-listeners.Failed:
			return errors.Join(err, drain(listeners, stops))
		case <-stops:
			return drain(listeners, stops)
		}
	}
}

func (g *globals) reload(s *server.Server) {
	cfg, err := g.load(config.Load)
	var needRestart []string
	if err == nil {
		needRestart, err = s.Reload(cfg)
	}
	switch {
	case err != nil:
		slog.Error("not reloaded: the old configuration stays in force", "error", err)
	case len(needRestart) > 0:
		slog.Warn("reloaded, but some keys take effect only after a restart", "keys", strings.Join(needRestart, ","))
	default:
		slog.Info("reloaded")
	}
}

// drain waits for running calls, until another signal says not to.
func drain(listeners *server.Listeners, stops <-chan os.Signal) error {
	slog.Info("stopping once running calls end; signal again to cut them short")
	ctx, hurry := context.WithCancel(context.Background())
	defer hurry()
	go func() {
		<-stops
		hurry()
	}()
	return listeners.Shutdown(ctx)
}

func welcome(cfg *config.Config, listeners *server.Listeners) {
	fmt.Printf("\nCount one of alice's 10 requests a day, which return at midnight in %s:\n\n"+
		"  curl %s/v1/consume -H 'Authorization: Bearer %s' -d '{\"user\":\"alice\"}'\n\n", cfg.Policy.Zone, listeners.PublicURL, cfg.Identity.AppKeys[0])
	if len(cfg.Gateway.Upstreams) == 0 {
		fmt.Printf("To meter model calls, set a key such as OPENAI_API_KEY and uncomment its upstream in %s.\n", defaultFile)
	} else {
		fmt.Println("To meter model calls, give your SDK that key, a Masu-User header, and its base URL:")
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Gateway.Upstreams)) {
		base := listeners.PublicURL + "/" + name
		if cfg.Gateway.Upstreams[name].API == "openai" {
			base += "/v1"
		}
		fmt.Println("  " + base)
	}
	fmt.Printf("The dashboard is at %s; sign in with admin.key from %s.\n\n", listeners.AdminURL, defaultFile)
}
