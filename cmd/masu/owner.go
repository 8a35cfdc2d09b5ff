//go:build unix

package main

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// keepOwner gives a folder's owner the files that root has made in it.
// Without that, one command under sudo could lock a service out of its own store.
func keepOwner(folder string) error {
	if folder == "" || os.Geteuid() != 0 {
		return nil
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	info, err := root.Stat(".")
	if err != nil {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	if owner.Uid == 0 {
		return nil
	}
	entries, err := fs.ReadDir(root.FS(), ".")
	for _, entry := range entries {
		if entry.Type().IsRegular() {
			err = errors.Join(err, root.Lchown(entry.Name(), int(owner.Uid), int(owner.Gid)))
		}
	}
	return err
}
