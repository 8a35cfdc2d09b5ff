//go:build unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// Only root can give a folder away, so for anyone else the service is the same user.
func TestServiceCanReadWhatAnOperatorWrites(t *testing.T) {
	dir, service := t.TempDir(), os.Geteuid()
	if service == 0 {
		service = 65532
	}
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	store, file := filepath.Join(dir, "masu-data"), filepath.Join(dir, "masu.yaml")
	check(os.Mkdir(store, 0o700))
	check(os.Chown(store, service, -1))
	check(os.WriteFile(file, []byte("plans: {free: {}}\nauth: {app_keys: ["+appKey+"]}"), 0o600))
	for _, args := range [][]string{{"user", "set", "alice", "--blocked"}, {"prices", "update", "../../price/catalogue.json"}} {
		if out, err := exec.Command("masu", append(args, "--config", file)...).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
	}

	entries, err := os.ReadDir(store)
	if err != nil || len(entries) == 0 {
		t.Fatalf("the store has no files: %v", err)
	}
	for _, entry := range entries {
		info, err := entry.Info()
		check(err)
		if owner := int(info.Sys().(*syscall.Stat_t).Uid); owner != service {
			t.Errorf("%s belongs to user %d", entry.Name(), owner)
		}
	}
	info, err := os.Stat(filepath.Join(dir, "masu-prices.json"))
	check(err)
	if info.Mode() != 0o644 {
		t.Errorf("the catalogue's mode is %v", info.Mode())
	}
}
