package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	formatVersion = 1
	// formatFile is outside the database, so that a database that has lost its files is not taken for a new one.
	formatFile = "MASU-FORMAT"
)

type folder struct {
	fs  vfs.FS
	dir string
}

func (f folder) lock() (*pebble.Lock, error) {
	if err := f.makeDir(f.dir); err != nil {
		return nil, err
	}
	lock, err := pebble.LockDirectory(f.dir, f.fs)
	if pathErr := (*fs.PathError)(nil); err != nil && !errors.As(err, &pathErr) {
		return nil, fmt.Errorf("%w (%w)", ErrLocked, err)
	}
	return lock, err
}

// makeDir syncs each folder that it makes into its parent, or power loss could take the whole store.
func (f folder) makeDir(path string) error {
	parent := f.fs.PathDir(path)
	if _, err := f.fs.Stat(path); !errors.Is(err, fs.ErrNotExist) || parent == path {
		return err
	}
	if err := f.makeDir(parent); err != nil {
		return err
	}
	if err := f.fs.MkdirAll(path, 0o700); err != nil {
		return err
	}
	return syncDir(f.fs, parent)
}

// inspect checks the folder's format version, and reports whether it has a store yet.
func (f folder) inspect() (exists bool, err error) {
	names, err := f.fs.List(f.dir)
	if err != nil {
		return false, err
	}
	if !slices.Contains(names, formatFile) {
		if slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(name, ".sst") }) || f.journalIsUsed() {
			return false, damaged(errors.New("it has data but no " + formatFile + " file"))
		}
		return false, nil
	}
	file, err := f.fs.Open(f.fs.PathJoin(f.dir, formatFile))
	if err != nil {
		return false, err
	}
	defer file.Close()
	var version int
	switch _, err := fmt.Fscan(file, &version); {
	case version > formatVersion:
		return false, fmt.Errorf("it has format version %d, and this masu reads only version %d; upgrade masu", version, formatVersion)
	case err != nil || version < 1:
		return false, damaged(errors.New(formatFile + " cannot be read"))
	}
	return true, nil
}

// checkSpace turns a full disk into an error now, since Pebble would wait for space once it has begun to open.
func (f folder) checkSpace() error {
	path := f.fs.PathJoin(f.dir, "space.tmp")
	file, err := f.fs.Create(path, vfs.WriteCategoryUnspecified)
	if err == nil {
		_, err = file.Write(make([]byte, 4*headroom))
		err = errors.Join(err, file.Close(), f.fs.Remove(path))
	}
	if isDiskFull(err) {
		return errDiskFull
	}
	return err
}

// markFormat is the last step in making a store.
func (f folder) markFormat() error {
	path := f.fs.PathJoin(f.dir, formatFile)
	file, err := f.fs.Create(path+".new", vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, formatVersion)
	if err := errors.Join(err, file.Sync(), file.Close(), syncDir(f.fs, f.fs.PathDir(f.dir))); err != nil {
		return err
	}
	if err := f.fs.Rename(path+".new", path); err != nil {
		return err
	}
	return syncDir(f.fs, f.dir)
}

func syncDir(disk vfs.FS, path string) error {
	dir, err := disk.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
