//go:build linux

package main

import "fmt"

func allGroups(s settings) []group {
	return []group{
		{"peers", 5, 3, peerScenarios(s.seededUsers)},
		{"width", 2, 3, widthScenarios(s.seededUsers)},
		{"soak", 15 * 60, 1, []scenario{{
			name: "mixed", work: "Growth of the live heap over calls, hang-ups and provider errors",
			figure: heapGrowth, masu: []trial{{name: "masu, soak", run: soak}}, must: within(soakHeapSlack),
		}}},
		{"memory", 1, 1, []scenario{{
			name: "large-bodies", work: "200 simultaneous 30 MB bodies",
			figure: peakMemory, masu: []trial{{name: "masu, 200 large bodies", run: largeBodies}}, must: within(memoryCap),
		}}},
	}
}

// peerScenarios are the figures that masu is held to, under default settings.
func peerScenarios(seededUsers int) []scenario {
	var (
		small      = job{call: smallChat}
		large      = job{call: chat.plain(english100KB)}
		lone       = job{call: smallChat, connections: 1}
		streamed   = job{call: chat.streamed(tiny)}
		decisions  = job{call: consume}
		seeded     = job{call: smallChat, store: seededStore, users: seededUsers}.onMasu()
		embedded   = decisions.hotAndSpread()
		onPostgres = job{call: consume, store: postgresStore}.hotAndSpread()
		crowd      = english.Sprintf("%d users, %d past calls", seededUsers, seededUsers*seededDays)
	)
	const object, spread = "Durable Object", "the rate at 10,000 users"
	scenarios := []scenario{
		{"gateway-small", "Gateway, small call", rate, small.hotAndSpread(),
			times(5, object, small.onWorkerd()), times(0.5, "nginx", small.onNginx())},
		{"gateway-100kb", "Gateway, 100 KB prompt", rate, large.hotAndSpread(),
			times(2.5, object, large.onWorkerd()), times(0.5, "nginx", large.onNginx())},
		{"gateway-latency", "Gateway p50 at 1 connection", p50, lone.hotAndSpread(),
			times(1, object, lone.onWorkerd()), times(0.5, object, lone.onWorkerd())},
		{"consume", "`POST /v1/consume`", rate, embedded,
			times(8, object, decisions.onWorkerd()), times(1, "Redis with Lua", redisWithLua)},
		{"stream-events", "Streamed events relayed", rate, streamed.hotAndSpread(),
			times(0.4, "nginx", streamed.onNginx()), times(0.8, "nginx", streamed.onNginx())},
		{"million-rate", crowd, rate, []trial{seeded}, times(0.7, spread, small.onMasu()), times(0.9, spread, small.onMasu())},
		{"million-memory", crowd + ": memory", peakMemory, []trial{seeded}, within(300 * mb), within(150 * mb)},
		{"open-streams", "5,000 open streams: memory of each", streamMemory, []trial{{name: "masu, open streams", run: openStreams}},
			within(150 * kb), within(64 * kb)},
		{"redis", "`/v1/consume` on Redis", rate, job{call: consume, store: redisStore}.hotAndSpread(),
			times(0.4, "embedded", embedded...), times(0.7, "embedded", embedded...)},
		{"postgres-hot", "`/v1/consume` on PostgreSQL, against one counter", rate, onPostgres,
			times(2, "pgbench", pgbench(1)), times(4, "pgbench", pgbench(1))},
		{"postgres-spread", "`/v1/consume` on PostgreSQL, against 10,000 counters", rate, onPostgres,
			times(2, "pgbench", pgbench(spreadUsers)), times(4, "pgbench", pgbench(spreadUsers))},
	}
	for _, store := range []storeKind{embeddedStore, redisStore, postgresStore} {
		with, without := job{call: consume, store: store, policy: sharedBudget}.onMasu(), job{call: consume, store: store}.onMasu()
		scenarios = append(scenarios, scenario{
			"shared-budget-" + string(store), fmt.Sprintf("One budget shared by all users, %s", store), rate, []trial{with},
			times(0.7, "the rate without", without), times(0.9, "the rate without", without),
		})
	}
	return append(scenarios,
		scenario{"start", "Start to first answer, " + crowd, elapsed, []trial{{name: "masu, start", run: startUp}}, within(0.5), within(0.1)},
		scenario{"dashboard", "Slowest dashboard page, " + crowd, elapsed, []trial{{name: "masu, dashboard", run: dashboard}}, within(0.5), within(0.1)},
	)
}

// widthScenarios look for the paths that are slower than they need be.
func widthScenarios(seededUsers int) []scenario {
	var (
		small     = job{call: smallChat}.onMasu()
		decisions = job{call: consume}.onMasu()
		asSmall   = beside("a small chat call", small)
		asConsume = beside("consume", decisions)
		scenarios []scenario
	)
	add := func(name, work string, t trial, must, goal target) {
		scenarios = append(scenarios, scenario{name, work, rate, []trial{t}, must, goal})
	}
	compare := func(name, work string, j job, goal target) { add(name, work, j.onMasu(), target{}, goal) }

	for _, d := range dialects {
		for _, text := range []prompt{tiny, english100KB} {
			for _, c := range d.calls(text) {
				var goal target
				if d.name != chat.name {
					goal = beside("chat", job{call: chat.like(c, text)}.onMasu())
				}
				compare(slug(c.name), c.name, job{call: c}, goal)
			}
		}
	}
	for _, text := range []prompt{japanese100KB, escapes100KB, image1MB, english20MB} {
		j := job{call: chat.plain(text), connections: 8}
		compare(slug("body "+text.name), "Body: "+text.name, j, beside("nginx", j.onNginx()))
	}

	for _, c := range []call{smallChat, chat.plain(english100KB), chat.streamed(tiny)} {
		compare(slug("https "+c.name), "A provider behind TLS: "+c.name, job{call: c, https: true}, beside("plain HTTP", job{call: c}.onMasu()))
	}

	add("jwt", "End users with JWTs", job{call: smallChat, policy: jwtUsers}.onMasu(), times(0.9, "an app key", small), target{})
	add("idle-rules", "100 rules that do not match", job{call: smallChat, policy: idleRules}.onMasu(), times(0.95, "none", small), target{})
	compare("anonymous", "Anonymous visitors", job{call: smallChat, policy: visitors}, asSmall)
	compare("rolling", "Rolling windows", job{call: smallChat, policy: rollingWindows}, asSmall)
	compare("credits", "One user spending credits", job{call: smallChat, policy: prepaid, users: 1}, asSmall)
	compare("idempotent", "A new Idempotency-Key on each call", job{call: idempotentChat}, asSmall)
	compare("shared-budget", "Gateway with a budget shared by all", job{call: smallChat, policy: sharedBudget}, asSmall)
	compare("redis", "Gateway on Redis", job{call: smallChat, store: redisStore}, asSmall)
	compare("postgres", "Gateway on PostgreSQL", job{call: smallChat, store: postgresStore}, asSmall)
	compare("holds", "Holds made and settled", job{call: holdAndSettle}, asConsume)
	compare("usage", "Usage reads", job{call: readUsage}, asConsume)
	compare("million-consume", "`/v1/consume` on the seeded store", job{call: consume, store: seededStore, users: seededUsers}, asConsume)
	add("library", "`Limiter.Consume` in process", trial{name: "library, consume", run: library}, target{}, asConsume)

	flood := trial{name: "masu, refusals", run: refusals}
	add("refusals", "Refusals of an exhausted user", flood, target{}, asSmall)
	scenarios = append(scenarios, scenario{name: "refusals-disk", work: "Written to disk during those refusals", figure: bytesWritten, masu: []trial{flood}})
	add("refusals-others", "Other users during those refusals", amid(refusedChat), target{}, beside("during health checks", amid(health)))

	for _, connections := range []int{1, 64, 512} {
		hot := job{call: smallChat, policy: sharedBudget, users: 1, connections: connections}
		slow := hot
		slow.slowDisk = true
		compare(fmt.Sprint("slow-disk-", connections), fmt.Sprintf("2 ms a sync: one user, a shared budget, %d at once", connections),
			slow, beside("this disk", hot.onMasu()))
	}
	waiting := job{call: slowChat, connections: 2000}
	compare("slow-provider", "A provider that takes 2 s, 2,000 connections", waiting, beside("nginx", waiting.onNginx()))
	add("export", "CSV export of the seeded store, ledger rows", exportCSV, target{}, target{})
	add("backup", "Backup of the seeded store, ledger rows", onlineBackup, target{}, target{})
	return scenarios
}
