//go:build linux

package main

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

//go:embed load.lua
var loadScript string

const (
	spreadUsers        = 10_000
	defaultConnections = 64
)

// A job is a load, and the set-up of masu that meets it. Fields left out mean the defaults.
type job struct {
	call        call
	users       int
	connections int
	store       storeKind
	policy      policy
	slowDisk    bool
	// https has the provider speak TLS.
	https bool
}

// on makes a trial of the job, named so that equal jobs share their measurements.
func (j job) on(server string, run func(*rig, job) (result, error)) trial {
	j.users, j.connections = cmp.Or(j.users, spreadUsers), cmp.Or(j.connections, defaultConnections)
	name := english.Sprintf("%s, %s, %d users", server, j.call.name, j.users)
	if j.connections != defaultConnections {
		name += english.Sprintf(", %d connections", j.connections)
	}
	if cmp.Or(j.store, embeddedStore) != embeddedStore {
		name += ", " + string(j.store)
	}
	if j.policy.name != "" {
		name += ", " + j.policy.name
	}
	if j.slowDisk {
		name += ", slow disk"
	}
	if j.https {
		name += ", HTTPS"
	}
	name = strings.NewReplacer(" 1 users", " 1 user", " 1 connections", " 1 connection").Replace(name)
	return trial{name: name, run: func(r *rig) (result, error) { return run(r, j) }}
}

// duration leaves time for several rounds of a slow provider's replies, and ends between two of them.
func (j job) duration(seconds int) int {
	if j.store == seededStore {
		return 6 * seconds // Long enough to take in compactions.
	}
	if j.call.reply == nil {
		return seconds
	}
	return max(seconds, int(3.5*float64(j.call.reply.delay)/float64(time.Second)))
}

func (j job) template(c call) string {
	identity := cmp.Or(j.policy.identity, "Authorization: Bearer "+appKey+"\r\nMasu-User: "+userMark+"\r\n")
	return fmt.Sprintf("%s %s HTTP/1.1\r\nHost: localhost\r\n%s%sContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
		c.method, c.path, identity, c.header, len(c.body), c.body)
}

// load runs wrk, and returns its figures and the number of calls that it saw through. Any error fails it.
func (r *rig) load(j job, addr string, seconds int) (result, int64, error) {
	args, err := r.scriptArguments(j)
	if err != nil {
		return nil, 0, err
	}
	flags := []string{"-t1", fmt.Sprint("-c", j.connections), fmt.Sprint("-d", j.duration(seconds)), "--timeout=30", "http://" + addr}
	out, err := output(exec.CommandContext(r.ctx, "wrk", append(flags, args...)...))
	if err != nil {
		return nil, 0, err
	}
	total := func(label string) float64 {
		value, missing := numberAfter(out, label)
		err = cmp.Or(err, missing)
		return value
	}

	calls, refusals := total("replies"), 0.0
	if j.call.settle != "" {
		calls = total("settled")
	}
	if j.call.refused {
		refusals = calls
	}
	if calls == 0 || total("broken") > 0 || total("refused") != refusals {
		return nil, 0, fmt.Errorf("not every call got the expected answer:\n%s", out)
	}
	got := result{rate: calls / total("microseconds") * 1e6, p50: total("p50") / 1e6, p99: total("p99") / 1e6}
	if j.call.reply != nil && j.call.reply.events != nil {
		got[rate] *= streamedDeltas
	}
	return got, int64(calls), err
}

func (r *rig) scriptArguments(j job) ([]string, error) {
	name := slug(j.call.name)
	script, scriptErr := r.write(name+".lua", loadScript)
	template, templateErr := r.write(name+".http", j.template(j.call))

	var credentials, settle string
	var credentialsErr error
	if j.policy.credential != nil {
		var lines strings.Builder
		for user := range j.users {
			lines.WriteString(j.policy.credential(user+1) + "\n")
		}
		credentials, credentialsErr = r.write(name+".credentials", lines.String())
	}
	if j.call.settle != "" {
		j.policy.identity = "Authorization: Bearer " + appKey + "\r\n"
		settle = j.template(call{method: "POST", path: j.call.path + "/%s/settle", body: j.call.settle})
	}
	args := []string{"-s", script, "--", template, strconv.Itoa(j.users), userFormat, credentials, settle}
	return args, errors.Join(scriptErr, templateErr, credentialsErr)
}
