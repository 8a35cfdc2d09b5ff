//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/masu/masu"
	"github.com/masu/masu/internal/testproc"
)

// A server is masu, with its store and its mock provider.
type server struct {
	*testproc.Process
	rig             *rig
	job             job
	provider        *provider
	addr, adminAddr string
	store           string
	launched        time.Time
	completed       int64
}

// slowSyncs delays masu's syncs by 2 ms and stops no other system call. With -D, masu stays the process that was started.
var slowSyncs = []string{
	"strace", "-D", "-f", "--seccomp-bpf", "-qq", "--status=none", "--signal=none",
	"--trace=fsync,fdatasync", "--inject=fsync,fdatasync:delay_exit=2000",
}

// startMasu runs masu against a provider that gives the call's reply, or else the given ones in turn.
func (r *rig) startMasu(j job, replies ...*reply) (s *server, err error) {
	s = &server{rig: r, job: j}
	if s.provider, err = r.providerFor(j, replies...); err != nil {
		return nil, err
	}
	if s.store, err = r.newStore(j.store); err != nil {
		return nil, err
	}
	addrs, err := testproc.FreeAddrs(2)
	if err != nil {
		return nil, err
	}
	s.addr, s.adminAddr = addrs[0], addrs[1]
	config, err := r.write("masu.yaml", fmt.Sprintf(configFormat, s.addr, s.adminAddr, adminKey, s.store, appKey, j.policy.auth,
		s.provider.url, cmp.Or(j.policy.planLimits, defaultLimits), j.policy.limits))
	if err != nil {
		return nil, err
	}

	args := []string{r.binary, "serve", "--config", config}
	if j.slowDisk {
		args = slices.Concat(slowSyncs, args)
	}
	cmd := exec.Command(args[0], args[1:]...)
	if j.https {
		cmd.Env = append(os.Environ(), "SSL_CERT_FILE="+s.provider.certificate)
	}
	s.launched = time.Now()
	if s.Process, err = r.start(cmd, testproc.Answers("http://"+s.addr+"/healthz")); err != nil {
		return nil, err
	}
	if j.policy.prepare != nil {
		err = j.policy.prepare(s)
	}
	return s, err
}

var client = &http.Client{Timeout: 30 * time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}}

func (s *server) request(method, url, key, body string) (*http.Request, error) {
	req, err := http.NewRequestWithContext(s.rig.ctx, method, url, strings.NewReader(body))
	if err == nil {
		req.Header = http.Header{"Authorization": {"Bearer " + key}, "Content-Type": {"application/json"}}
	}
	return req, err
}

// send makes one call as a user.
func (s *server) send(c call, user int) (*http.Response, error) {
	req, err := s.request(c.method, "http://"+s.addr+c.path, appKey, strings.ReplaceAll(c.body, userMark, userID(user)))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Masu-User", userID(user))
	return client.Do(req)
}

// complete makes a call that must succeed, and reads it to its end. finish expects it in the ledger.
func (s *server) complete(c call, user int) error {
	resp, err := s.send(c, user)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	s.completed++
	return copyOK(io.Discard, resp)
}

// admin makes a request of the admin listener, and returns the reply.
func (s *server) admin(method, path, body string) (string, error) {
	var reply strings.Builder
	err := s.adminTo(&reply, method, path, body)
	return reply.String(), err
}

func (s *server) adminTo(w io.Writer, method, path, body string) error {
	req, err := s.request(method, "http://"+s.adminAddr+path, adminKey, body)
	if err != nil {
		return err
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	return copyOK(w, resp)
}

func copyOK(w io.Writer, resp *http.Response) error {
	if resp.StatusCode != http.StatusOK {
		body, err := io.ReadAll(resp.Body)
		return errors.Join(fmt.Errorf("%s: %s: %.500s", resp.Request.URL.Path, resp.Status, body), err)
	}
	_, err := io.Copy(w, resp.Body)
	return err
}

// profile starts a profile of the next few seconds, of CPU and then of allocations, if the command line asks for profiles.
func (s *server) profile(seconds int) <-chan error {
	saved := make(chan error, 1)
	go func() { saved <- s.saveProfile(seconds) }()
	return saved
}

func (s *server) saveProfile(seconds int) error {
	if s.rig.profiles == "" {
		return nil
	}
	if err := os.MkdirAll(s.rig.profiles, 0o755); err != nil {
		return err
	}
	save := func(suffix, path string) error {
		profile, err := s.admin("GET", path, "")
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(s.rig.profiles, slug(s.rig.name)+suffix), []byte(profile), 0o644)
	}
	return errors.Join(save(".pprof", fmt.Sprint("/debug/pprof/profile?seconds=", seconds)), save(".allocs.pprof", "/debug/pprof/allocs"))
}

// finish notes masu's memory, lets it drain, and checks its ledger against the calls that the
// clients saw through and the ones that they may have left unfinished.
func (s *server) finish(got result, served, unfinished int64) (result, error) {
	got, err := withPeakMemory(got, s.PID())
	if err != nil {
		return nil, err
	}
	ledger, err := s.stopAndReadLedger()
	if err != nil {
		return nil, err
	}
	c := s.job.call
	served += s.completed
	switch {
	case ledger.Calls < served || ledger.Calls > served+unfinished:
		return nil, fmt.Errorf("the ledger has %d calls, but %d were served and at most %d unfinished", ledger.Calls, served, unfinished)
	case c.reply != nil && ledger.Calls != s.provider.calls.Load():
		return nil, fmt.Errorf("the ledger has %d calls, but the provider answered %d", ledger.Calls, s.provider.calls.Load())
	case ledger.Tokens != ledger.Calls*c.tokens || ledger.Estimated > 0:
		return nil, fmt.Errorf("the ledger has %+v, but each call used exactly %d tokens", ledger, c.tokens)
	case ledger.Calls > 0 && (ledger.Cost == 0 || int64(ledger.Cost)%ledger.Calls != 0):
		return nil, fmt.Errorf("the ledger has %+v, but every call cost the same", ledger)
	}
	return got, nil
}

func (s *server) stopAndReadLedger() (masu.Sums, error) {
	client.CloseIdleConnections()
	if err := s.Stop(); err != nil {
		return masu.Sums{}, fmt.Errorf("masu did not stop cleanly: %w\n%s", err, s.Output())
	}
	store, err := s.rig.openStore(s.job.store, s.store)
	if err != nil {
		return masu.Sums{}, err
	}
	defer store.Close()
	return s.rig.sumLedger(store)
}

// sumLedger leaves out the calls that were seeded.
func (r *rig) sumLedger(store masu.Store) (masu.Sums, error) {
	var sums masu.Sums
	for row, err := range store.Tallies(r.ctx, masu.TallyQuery{View: masu.ByHour, To: masu.HourOf(time.Now().AddDate(0, 0, 2))}) {
		if err != nil {
			return masu.Sums{}, err
		}
		if row.Model != seededModel {
			sums.Add(row.Sums)
		}
	}
	return sums, nil
}
