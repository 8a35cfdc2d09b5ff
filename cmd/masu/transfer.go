package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/masu/masu/internal/backup"
	"github.com/masu/masu/internal/config"
	"github.com/masu/masu/internal/server"
	"github.com/masu/masu/store/embedded"
)

type exportCommand struct {
	From   string `placeholder:"DATE" help:"The first day (default: the first that is kept)."`
	To     string `placeholder:"DATE" help:"The last day (default: today)."`
	User   string `help:"Only this user."`
	Output string `short:"o" default:"-" placeholder:"FILE" help:"Where to write (default: standard output)."`
}

func (c *exportCommand) Run(g *globals) error {
	return g.operate(func(o *operator) error {
		progress := showProgress("Exporting", "lines")
		defer progress.stop()
		return o.stream(http.MethodGet, "/v1/export.csv"+query("from", c.From, "to", c.To, "user", c.User), nil, func(body io.Reader) error {
			return save(c.Output, func(w io.Writer) error {
				_, err := io.Copy(io.MultiWriter(w, lineCounter{progress}), body)
				return err
			})
		})
	})
}

type backupCommand struct {
	File string `arg:"" optional:"" help:"Where to write (default: masu-DATE-TIME.masu.zst; - is standard output)."`
}

func (c *backupCommand) Run(g *globals) error {
	if c.File == "" {
		c.File = time.Now().Format("masu-20060102-150405.masu.zst")
	}
	var counts backup.Counts
	err := g.operate(func(o *operator) error {
		progress := showProgress("Backing up", "records")
		defer progress.stop()
		return o.stream(http.MethodGet, "/v1/backup", nil, func(body io.Reader) error {
			return save(c.File, func(w io.Writer) (err error) {
				// Reading the backup as it arrives proves that it can be restored.
				if counts, err = backup.Verify(o.ctx, io.TeeReader(body, w), progress.count); err == nil {
					_, err = io.Copy(w, body)
				}
				return err
			})
		})
	})
	if err == nil {
		fmt.Fprintf(os.Stderr, "Backed up %s to %s.\n", counts, c.File)
	}
	return err
}

type restoreCommand struct {
	File string `arg:"" help:"A file that masu backup wrote."`
}

func (c *restoreCommand) Run(g *globals) (err error) {
	cfg, err := g.load(config.LoadForOperator)
	if err != nil {
		return err
	}
	source, err := os.Open(c.File)
	if err != nil {
		return err
	}
	defer source.Close()
	ctx, stop := interruptible()
	defer stop()
	store, err := server.OpenStore(ctx, cfg.Store, quietLogger())
	if errors.Is(err, embedded.ErrLocked) {
		return errors.New("masu is running on this store; stop it, and restore into an empty one")
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close(), keepOwner(cfg.Store.Folder)) }()
	progress := showProgress("Checking, then restoring", "records")
	counts, err := backup.Restore(ctx, store, source, progress.count)
	progress.stop()
	if err == nil {
		fmt.Fprintf(os.Stderr, "Restored %s.\n", counts)
	}
	return err
}

// save writes a file that only its owner can read, whole or not at all.
func save(path string, write func(io.Writer) error) error {
	if path == "-" {
		return write(os.Stdout)
	}
	if existing, err := os.Lstat(path); err == nil && !existing.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file; name one, or - for standard output", path)
	}
	partial, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-*")
	if err != nil {
		return fmt.Errorf("%s cannot be written: %w", path, errors.Unwrap(err))
	}
	if err = errors.Join(write(partial), partial.Sync(), partial.Close()); err == nil {
		err = os.Rename(partial.Name(), path)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("%s was not written: %w", path, err), os.Remove(partial.Name()))
	}
	return nil
}
