//go:build integration

package sdk

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/masu/masu/e2e/harness"
)

func TestNodeSDKsWorkAndNeverSleepUntilTheReset(t *testing.T) {
	m := start(t, nil)
	// The reset is sixteen days away.
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	node := exec.CommandContext(ctx, "node", "node/calls.js", m.URL, harness.AppKey)
	node.Stderr = os.Stderr
	output, err := node.Output()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	var reports map[string]struct {
		Texts    []string
		Refusals []struct {
			Error, Details   string
			Status, Attempts int
			Delay            string
		}
	}
	if err := json.Unmarshal(output, &reports); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	for name, want := range map[string]struct {
		error    string
		attempts int
	}{
		"openai-chat": {"RateLimitError", 1}, "openai-responses": {"RateLimitError", 1},
		"anthropic": {"RateLimitError", 1}, "google": {"ApiError", 1},
		// The AI SDK tries every 429 twice more, whatever the headers say. masu has it do so without a pause.
		"vercel-chat": {"APICallError", 3}, "vercel-responses": {"APICallError", 3},
		"vercel-anthropic": {"APICallError", 3}, "vercel-google": {"APICallError", 3},
	} {
		t.Run(name, func(t *testing.T) {
			report := reports[name]
			if strings.Join(report.Texts, "|") != mockText+"|"+mockText || len(report.Refusals) != 2 {
				t.Fatalf("got %+v", report)
			}
			for _, got := range report.Refusals {
				explained := strings.Contains(got.Details, "limit_reached") && strings.Contains(got.Details, "resets_at")
				if !strings.HasSuffix(got.Error, want.error) || got.Status != http.StatusTooManyRequests || got.Attempts != want.attempts || !explained {
					t.Errorf("got %+v, want %+v", got, want)
				}
				if got.Attempts > 1 && got.Delay != "0" {
					t.Errorf("the SDK was not told to retry at once: %+v", got)
				}
			}
			wantSmallCalls(t, m, name, 2)
		})
	}
}
