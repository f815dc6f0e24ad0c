package series

import (
	"cmp"
	"strings"
	"testing"
)

func TestTimestampsInAnotherUnitAreNamed(t *testing.T) {
	const nowMs = 1_800_000_123_000
	for timeMs, expected := range map[int64]string{
		nowMs:         "",
		0:             "",
		nowMs / 1000:  "looks like seconds",
		1_400_000_000: "looks like seconds",
		nowMs * 1000:  "check its unit",
	} {
		sample := Sample{TimeMs: timeMs}
		if actual := string(cmp.Or(sample.CheckSenderFields(), sample.Check(nowMs))); !strings.Contains(actual, expected) || (actual == "") != (expected == "") {
			t.Errorf("time %d: actual %q, expected %q", timeMs, actual, expected)
		}
	}
}

func TestAFileMayStartAtTimeZero(t *testing.T) {
	day21 := Sample{TimeMs: 1_800_000_000}
	if reason := day21.Check(1_800_000_123_000); reason != "" {
		t.Error(reason)
	}
}
