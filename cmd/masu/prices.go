package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/masu/masu/internal/config"
	"github.com/masu/masu/price"
)

type priceCommands struct {
	Show   pricesShow   `cmd:"" help:"Explain a model's price, and where it comes from."`
	Update pricesUpdate `cmd:"" help:"Load a newer catalogue from a file or URL."`
}

type pricesShow struct {
	Model    string    `arg:"" help:"The model, as a request names it."`
	Provider string    `help:"Whose price to show (default: guessed from the name)."`
	At       time.Time `placeholder:"RFC3339" help:"The time whose price to show (default: now)."`
}

func (c *pricesShow) Run(g *globals) error {
	catalogue := price.Builtin()
	if cfg, err := g.load(config.LoadForOperator); err == nil {
		catalogue = cfg.Prices
	} else if g.Config != "" || !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if c.At.IsZero() {
		c.At = time.Now()
	}
	err := catalogue.Explain(os.Stdout, c.Provider, c.Model, c.At)
	if errors.Is(err, price.ErrUnpriced) {
		return fmt.Errorf("%w; give --provider, or add it under prices in %s", err, g.file())
	}
	return err
}

type pricesUpdate struct {
	Source string `arg:"" name:"file-or-url" help:"A catalogue in masu's format, or as genai-prices publishes it."`
}

func (c *pricesUpdate) Run(g *globals) error {
	cfg, err := g.load(config.LoadForOperator)
	if err != nil {
		return err
	}
	ctx, stop := interruptible()
	defer stop()
	progress := showProgress("Reading the catalogue", "")
	catalogue, err := price.Update(ctx, c.Source, cfg.PriceFile)
	progress.stop()
	if err != nil {
		return err
	}
	// Prices are public, and the server may run as another user.
	if err := os.Chmod(cfg.PriceFile, 0o644); err != nil {
		return err
	}
	next := "Send a running server SIGHUP to use it."
	if catalogue.Date() < price.Builtin().Date() {
		next = fmt.Sprintf("The built-in catalogue (%s) is newer, and stays in use.", price.Builtin())
	}
	_, err = fmt.Printf("Saved the catalogue (%s) as %s. %s\n", catalogue, cfg.PriceFile, next)
	return err
}
