//go:build integration && linux

package install

import (
	"debug/elf"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/masu/masu/e2e/harness"
)

func TestDebianPackageRunsTheMainJob(t *testing.T) {
	dist, root := t.TempDir(), t.TempDir()
	sh := shell{t: t, dir: dist, env: []string{"DIST=" + dist, "VERSION=1.2.3", "PATH=" + os.Getenv("PATH") + ":/usr/sbin:/sbin"}}
	sh.run(filepath.Join(harness.Root(), "scripts/dist"), "linux/"+runtime.GOARCH)
	sh.run("shasum", "-a", "256", "-c", "SHA256SUMS")

	sh.run("mkdir", "-p", filepath.Join(root, "var/lib/dpkg"))
	dpkg := func(args ...string) {
		sh.run("dpkg", append([]string{"--root", root, "--log=/dev/null", "--force-not-root", "--force-script-chrootless"}, args...)...)
	}
	deb := "masu_1.2.3_" + runtime.GOARCH + ".deb"
	dpkg("--install", deb)

	binary, envFile := filepath.Join(root, "usr/bin/masu"), filepath.Join(root, "etc/masu/masu.env")
	if got := sh.run(binary, "version"); !strings.Contains(got, "1.2.3") {
		t.Errorf("masu version printed %q", got)
	}
	checkStatic(t, binary)
	if info, err := os.Stat(envFile); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the keys are not private: %v, %v", info, err)
	}
	runService(t, root)

	keys := read(t, envFile)
	dpkg("--install", deb)
	if read(t, envFile) != keys {
		t.Error("an upgrade changed the keys")
	}
	dpkg("--purge", "masu")
	if _, err := os.Stat(envFile); err == nil {
		t.Error("a purge left the keys")
	}
	if _, err := os.Stat(filepath.Join(root, "var/lib/masu")); err != nil {
		t.Errorf("a purge removed the store: %v", err)
	}
}

func checkStatic(t *testing.T, binary string) {
	file, err := elf.Open(binary)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if libraries, err := file.ImportedLibraries(); err != nil || len(libraries) > 0 {
		t.Errorf("the binary needs %v (%v)", libraries, err)
	}
}

// runService does what the installed unit asks of systemd, with every path moved under root.
func runService(t *testing.T, root string) {
	moved := strings.NewReplacer("/usr/", root+"/usr/", "/etc/", root+"/etc/", "/var/", root+"/var/")
	setting := func(text, name string) string {
		match := regexp.MustCompile(`(?m)^` + name + `=(.+)`).FindStringSubmatch(text)
		if match == nil {
			t.Fatalf("%s is not set", name)
		}
		return moved.Replace(match[1])
	}
	unit := read(t, root, "lib/systemd/system/masu.service")
	environment := read(t, setting(unit, "EnvironmentFile"))

	p, addrs := startProvider(t), harness.FreeAddrs(t, 2)
	config := filepath.Join(root, "etc/masu/masu.yaml")
	write(t, config, strings.Replace(read(t, config), "https://api.openai.com", p.url, 1))
	if !strings.Contains(read(t, config), p.url) {
		t.Fatal("the packaged upstream was not pointed at the mock")
	}

	variables := regexp.MustCompile(`(?m)^\w+=.*`).FindAllString(moved.Replace(environment), -1)
	service := shell{t: t, dir: "/", env: append(variables,
		"OPENAI_API_KEY=mock-provider-key", "MASU_TIMEZONE="+zoneAtNoon(), "MASU_LISTEN="+addrs[0], "MASU_ADMIN_LISTEN="+addrs[1])}
	start := strings.Fields(setting(unit, "ExecStart"))
	process := harness.Run(t, service.command(start[0], start[1:]...), "http://"+addrs[0]+"/readyz")
	check := strings.Fields(setting(unit, "ExecReload"))
	service.run(check[0], check[1:]...)
	checkMainJob(t, "http://"+addrs[0], setting(environment, "MASU_APP_KEY"), p)
	if err := process.Stop(); err != nil {
		t.Errorf("the service did not stop cleanly: %v", err)
	}
}
