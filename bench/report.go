//go:build linux

package main

import (
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

const (
	kb = 1e3
	mb = 1e6
)

var english = message.NewPrinter(language.English)

func (f figure) format(value float64) string {
	isTime := f == p50 || f == p99 || f == elapsed
	switch {
	case f == rate:
		return english.Sprintf("%.0f/s", value)
	case isTime && value < 0.1:
		return fmt.Sprintf("%.2f ms", value*1000)
	case isTime:
		return fmt.Sprintf("%.2f s", value)
	case value < mb:
		return fmt.Sprintf("%.0f KB", value/kb)
	}
	return english.Sprintf("%.0f MB", value/mb)
}

func (r result) String() string {
	var parts []string
	for _, f := range slices.Sorted(maps.Keys(r)) {
		parts = append(parts, f.format(r[f]))
	}
	return strings.Join(parts, ", ")
}

func printList(w io.Writer, groups []group) {
	for _, g := range groups {
		for _, s := range g.scenarios {
			fmt.Fprintf(w, "%-34s %s\n", g.name+"/"+s.name, s.work)
		}
	}
}

func printMachine(w io.Writer) {
	info, _ := os.ReadFile("/proc/cpuinfo") // Not every kernel names the model.
	_, model, _ := strings.Cut(string(regexp.MustCompile(`model name.*`).Find(info)), ":")
	fmt.Fprintf(w, "%d cores%s, %s, shared by the load generator, the mock provider and the server.\n", runtime.NumCPU(), model, runtime.Version())
}

func printGroup(w io.Writer, g group, m measurements) {
	fmt.Fprintf(w, "\n## %s\n\nMedians of %d × %d s. Where masu has several trials, its worst counts. Memory is peak resident size. "+
		"The rate of a streamed call is in events.\n\n", g.name, g.rounds, g.seconds)
	printHeading(w, "Work", "masu", "Must", "Goal", "p50", "p99", "Memory")
	for _, s := range g.scenarios {
		value, ok := m.worst(s.masu, s.figure)
		if !ok {
			printRow(w, s.work, "**failed**", "", "", "", "", "")
			continue
		}
		printRow(w, s.work, s.figure.format(value), m.verdict(s.must, s.figure, value), m.verdict(s.goal, s.figure, value),
			m.cell(p50, s.masu...), m.cell(p99, s.masu...), m.cell(peakMemory, s.masu...))
	}

	fmt.Fprintln(w)
	printHeading(w, "Trial", "Rate", "Slowest and fastest round", "p50", "p99", "Memory")
	for _, t := range g.trials() {
		var spread string
		if rates := m.sorted(t, rate); len(rates) > 1 {
			spread = rate.format(rates[0]) + " to " + rate.format(rates[len(rates)-1])
		}
		printRow(w, t.name, m.cell(rate, t), spread, m.cell(p50, t), m.cell(p99, t), m.cell(peakMemory, t))
	}
}

func (m measurements) cell(f figure, trials ...trial) string {
	value, ok := m.worst(trials, f)
	if !ok {
		return ""
	}
	return f.format(value)
}

// verdict sets masu's value against a target.
func (m measurements) verdict(t target, f figure, value float64) string {
	if t.peer == nil {
		if t.amount == 0 {
			return ""
		}
		return fmt.Sprintf("%s: %s", f.format(t.amount), judge(f, value, t.amount))
	}
	peer, ok := m.worst(t.peer, f)
	if !ok {
		return "**" + t.label + " not measured**"
	}
	comparison := fmt.Sprintf("%.2f× %s (%s)", value/peer, t.label, f.format(peer))
	if t.amount == 0 {
		return comparison
	}
	return fmt.Sprintf("%s; %g×: %s", comparison, t.amount, judge(f, value/peer, t.amount))
}

func judge(f figure, value, bound float64) string {
	if f == rate && value >= bound || f != rate && value <= bound {
		return "met"
	}
	return "**missed**"
}

func printHeading(w io.Writer, titles ...string) {
	printRow(w, titles...)
	printRow(w, slices.Repeat([]string{"---"}, len(titles))...)
}

func printRow(w io.Writer, cells ...string) {
	fmt.Fprintf(w, "| %s |\n", strings.Join(cells, " | "))
}
