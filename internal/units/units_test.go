package units

import (
	"testing"
	"time"
)

func TestMoment(t *testing.T) {
	now := time.Date(2026, 7, 31, 12, 0, 0, 0, time.UTC)
	berlin, err := ParseZone("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	for text, expected := range map[string]string{
		"now": "07-31 12:00", "7d": "07-24 12:00", "now-1.5h": "07-31 10:30", "-2w": "07-17 12:00", "1767607200": "01-05 10:00",
		"2026-07-01": "06-30 22:00", "2026-07-01 14:00": "07-01 12:00", "2026-07-01T14:00:00Z": "07-01 14:00",
		"7": "", "20260701": "", "1767607200000": "", "01/07/2026": "",
	} {
		actual, err := ParseRelativeTime(text, now, berlin)
		if (err != nil) != (expected == "") || err == nil && actual.UTC().Format("01-02 15:04") != expected {
			t.Errorf("%s: actual %v, %v, expected %q", text, actual, err, expected)
		}
	}
}
