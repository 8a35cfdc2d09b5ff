//go:build linux

package main

import (
	"encoding/csv"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// The peers get their best case: one user for the proxies, and many keys for the databases.

func (j job) onNginx() trial {
	j.users = 1
	return j.on("nginx", func(r *rig, j job) (result, error) {
		return r.loadProxy(j, 0, func(addr, provider string) (*exec.Cmd, error) {
			template, err := os.ReadFile("bench/peers/nginx.conf")
			if err != nil {
				return nil, err
			}
			config, err := r.write("nginx.conf", strings.NewReplacer("{listen}", addr, "{provider}", provider).Replace(string(template)))
			return exec.Command("nginx", "-p", r.dir, "-e", "stderr", "-c", config), err
		})
	})
}

func (j job) onWorkerd() trial {
	j.users = 1
	return j.on("Durable Object", func(r *rig, j job) (result, error) {
		const compilerWarmUp = 1
		return r.loadProxy(j, compilerWarmUp, func(addr, provider string) (*exec.Cmd, error) {
			return exec.Command("bench/node_modules/.bin/workerd", "serve", "bench/peers/workerd.capnp",
				"--socket-addr=http="+addr, "--external-addr=provider="+provider, "--directory-path=storage="+r.dir), nil
		})
	})
}

func (r *rig) loadProxy(j job, warmUpSeconds int, command func(addr, provider string) (*exec.Cmd, error)) (result, error) {
	provider, err := r.providerFor(j)
	if err != nil {
		return nil, err
	}
	addr, _, err := freeAddr()
	if err != nil {
		return nil, err
	}
	cmd, err := command(addr, provider.addr)
	if err != nil {
		return nil, err
	}
	process, err := r.start(cmd, accepts(addr))
	if err != nil {
		return nil, err
	}
	if warmUpSeconds > 0 {
		if _, _, err := r.load(j, addr, warmUpSeconds); err != nil {
			return nil, err
		}
	}
	got, _, err := r.load(j, addr, r.seconds)
	if err != nil {
		return nil, err
	}
	return withPeakMemory(got, process.PID())
}

var redisWithLua = trial{name: "Redis with Lua, 10,000 keys, no HTTP", run: func(r *rig) (result, error) {
	const guardedIncrement = `if tonumber(redis.call('GET', KEYS[1]) or 0) >= 1e9 then return 0 end
		local used = redis.call('INCR', KEYS[1])
		if used == 1 then redis.call('EXPIRE', KEYS[1], 86400) end
		return used`
	const callsASecond = 50_000 // redis-benchmark takes a count, not a time
	process, port, err := r.startRedis()
	if err != nil {
		return nil, err
	}
	digest, err := output(exec.CommandContext(r.ctx, "redis-cli", "-p", port, "SCRIPT", "LOAD", guardedIncrement))
	if err != nil {
		return nil, err
	}
	out, err := output(exec.CommandContext(r.ctx, "redis-benchmark", "-p", port, "--csv", "-c", strconv.Itoa(defaultConnections),
		"-n", strconv.Itoa(r.seconds*callsASecond), "-r", strconv.Itoa(spreadUsers), "EVALSHA", strings.TrimSpace(digest), "1", "user:__rand_int__"))
	if err != nil {
		return nil, err
	}
	table, err := csv.NewReader(strings.NewReader(out)).ReadAll()
	if err != nil || len(table) != 2 {
		return nil, fmt.Errorf("redis-benchmark printed:\n%s", out)
	}
	columns := map[string]float64{}
	for i, title := range table[0] {
		columns[title], _ = strconv.ParseFloat(table[1][i], 64) // The first column is a name.
	}
	return withPeakMemory(result{rate: columns["rps"], p50: columns["p50_latency_ms"] / 1e3, p99: columns["p99_latency_ms"] / 1e3}, process.PID())
}}

func pgbench(keys int) trial {
	name := english.Sprintf("pgbench, one guarded upsert, counters: %d", keys)
	return trial{name: name, run: func(r *rig) (result, error) { return r.pgbench(keys) }}
}

func (r *rig) pgbench(keys int) (result, error) {
	url, err := r.startPostgres()
	if err != nil {
		return nil, err
	}
	if _, err := output(exec.CommandContext(r.ctx, "psql", "-c", "CREATE TABLE counters (id int PRIMARY KEY, used bigint NOT NULL)", url)); err != nil {
		return nil, err
	}
	prefix := filepath.Join(r.dir, "latencies")
	cmd := exec.CommandContext(r.ctx, "pgbench", "--no-vacuum", "--protocol=prepared", "--file=bench/peers/upsert.sql", fmt.Sprint("--define=keys=", keys),
		"--client", strconv.Itoa(defaultConnections), "--time", strconv.Itoa(r.seconds), "--log", "--sampling-rate=0.1", "--log-prefix", prefix, url)
	out, err := output(cmd)
	if err != nil {
		return nil, err
	}
	tps, err := numberAfter(out, "tps =")
	if err != nil {
		return nil, err
	}
	samples, err := os.ReadFile(fmt.Sprint(prefix, ".", cmd.Process.Pid))
	if err != nil {
		return nil, err
	}
	var latencies []float64
	for line := range strings.Lines(string(samples)) {
		var client, transaction, microseconds float64
		if _, err := fmt.Sscan(line, &client, &transaction, &microseconds); err != nil {
			return nil, err
		}
		latencies = append(latencies, microseconds/1e6)
	}
	return withPercentiles(result{rate: tps}, latencies), nil
}
