//go:build linux

// Command bench measures masu beside its peers in one run, and prints the results as Markdown.
// Run it with `make bench`, which builds masu and installs the peers.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
)

// settings are the command line.
type settings struct {
	seconds, rounds int
	// binary is masu; scratch holds the stores; profiles, if set, receives CPU profiles.
	binary, scratch, profiles string
	seededUsers               int
	// skip, if set, leaves out the trials whose names match it.
	skip *regexp.Regexp
}

func main() {
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal("bench: ", err)
	}
}

func run() error {
	var s settings
	pattern := flag.String("run", "^(peers|width)/", "run the scenarios whose names match this `regexp`")
	list := flag.Bool("list", false, "list the scenarios and exit")
	flag.IntVar(&s.seconds, "seconds", 0, "length of each measurement (default: the group's own)")
	flag.IntVar(&s.rounds, "rounds", 0, "measurements of each trial, of which the median counts (default: the group's own)")
	flag.StringVar(&s.binary, "masu", "bin/masu", "the `binary` to measure")
	flag.StringVar(&s.scratch, "dir", "/var/tmp/masu-bench", "a `folder` on a real disk for the stores; the seeded store stays there")
	flag.StringVar(&s.profiles, "profile", "", "write CPU and allocation profiles of masu in each timed trial to this `folder`")
	flag.IntVar(&s.seededUsers, "seeded-users", 1_000_000, "users in the seeded store, with ten past calls each")
	flag.Func("skip", "leave out the trials, such as peers, whose names match this `regexp`", func(text string) (err error) {
		s.skip, err = regexp.Compile(text)
		return err
	})
	flag.Parse()

	groups := allGroups(s)
	if *list {
		printList(os.Stdout, groups)
		return nil
	}
	groups, err := selectScenarios(groups, *pattern)
	if err != nil {
		return err
	}
	if err := errors.Join(os.MkdirAll(s.scratch, 0o755), raiseFileLimit()); err != nil {
		return err
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	printMachine(os.Stdout)
	var failures []error
	for _, g := range groups {
		g.seconds, g.rounds = cmp.Or(s.seconds, g.seconds), cmp.Or(s.rounds, g.rounds)
		measured, err := g.measure(ctx, s)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		printGroup(os.Stdout, g, measured)
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

func selectScenarios(groups []group, pattern string) ([]group, error) {
	selected, err := regexp.Compile(pattern)
	if err != nil {
		return nil, err
	}
	var kept []group
	for _, g := range groups {
		g.scenarios = slices.DeleteFunc(g.scenarios, func(s scenario) bool { return !selected.MatchString(g.name + "/" + s.name) })
		if len(g.scenarios) > 0 {
			kept = append(kept, g)
		}
	}
	if len(kept) == 0 {
		return nil, fmt.Errorf("no scenario matches %q; -list shows them", pattern)
	}
	return kept, nil
}

// raiseFileLimit lets wrk open thousands of connections: children inherit only a limit that was set explicitly.
func raiseFileLimit() error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	limit.Cur = limit.Max
	return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
}
