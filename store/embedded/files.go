package embedded

import "github.com/cockroachdb/pebble/v2/vfs"

// patientFS waits out a full disk. A failed sync is not repeated, since its data may be gone.
type patientFS struct {
	vfs.FS
	health *health
}

func (fs patientFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return fs.file(func() (vfs.File, error) { return fs.FS.Create(name, category) })
}

func (fs patientFS) ReuseForWrite(oldName, newName string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return fs.file(func() (vfs.File, error) { return fs.FS.ReuseForWrite(oldName, newName, category) })
}

func (fs patientFS) Unwrap() vfs.FS { return fs.FS }

func (fs patientFS) file(open func() (vfs.File, error)) (vfs.File, error) {
	file := &patientFile{health: fs.health}
	err := fs.health.persist(func() (err error) {
		file.File, err = open()
		return err
	})
	if err != nil {
		return nil, err
	}
	return file, nil
}

type patientFile struct {
	vfs.File
	health *health
}

func (f *patientFile) Write(data []byte) (written int, err error) {
	err = f.health.persist(func() error {
		n, err := f.File.Write(data[written:])
		written += n
		return err
	})
	return written, err
}
