package embedded

import (
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// patientFS never lets Pebble see a write fail, which it would panic at or repeat without end.
// It waits out a shortage, and halts the writer after any other error.
type patientFS struct {
	vfs.FS
	health *health
}

func (fs patientFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	// A marker names a new manifest, whose own name Pebble has not synced. Power loss could keep only the marker.
	if strings.HasPrefix(fs.PathBase(name), "marker.manifest.") {
		fs.health.insist(func() error { return syncDir(fs, fs.PathDir(name)) })
	}
	return fs.file(func() (vfs.File, error) { return fs.FS.Create(name, category) }), nil
}

// ReuseForWrite takes two steps, so that either can be repeated.
func (fs patientFS) ReuseForWrite(oldName, newName string, category vfs.DiskWriteCategory) (vfs.File, error) {
	fs.health.insist(func() error { return fs.Rename(oldName, newName) })
	return fs.file(func() (vfs.File, error) { return fs.OpenReadWrite(newName, category) }), nil
}

func (fs patientFS) OpenDir(name string) (vfs.File, error) {
	dir, err := fs.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return &patientFile{dir, fs.health}, nil
}

func (fs patientFS) Unwrap() vfs.FS { return fs.FS }

func (fs patientFS) file(open func() (vfs.File, error)) vfs.File {
	file := &patientFile{health: fs.health}
	fs.health.insist(func() (err error) {
		file.File, err = open()
		return err
	})
	return file
}

type patientFile struct {
	vfs.File
	health *health
}

func (f *patientFile) Write(data []byte) (written int, _ error) {
	f.health.insist(func() error {
		n, err := f.File.Write(data[written:])
		written += n
		return err
	})
	return written, nil
}

// Sync is not repeated if it fails, since its data may be gone.
func (f *patientFile) Sync() error {
	f.health.haltOn(f.File.Sync())
	return nil
}

func (f *patientFile) SyncData() error {
	f.health.haltOn(f.File.SyncData())
	return nil
}

func (f *patientFile) SyncTo(length int64) (fullSync bool, _ error) {
	fullSync, err := f.File.SyncTo(length)
	f.health.haltOn(err)
	return fullSync, nil
}
