package main

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// sketch is a series of 200 hourly rows with the given labelled runs, flagged at the given rows.
func sketch(labels []rowRange, flagged ...int) replay {
	r := replay{&labelledSeries{timesMs: make([]int64, 200), labels: make([]bool, 200)}, make([]bool, 200), nil, make([]float64, 200)}
	for _, run := range labels {
		for i := run.first; i < run.end; i++ {
			r.labels[i] = true
		}
	}
	for _, i := range flagged {
		r.anomalies[i], r.priorities[i] = true, 0.9
	}
	return r
}

func TestEventsCountOnce(t *testing.T) {
	// Row 10 is in the warm-up, 48 and 55 find the first event, and 150 and 153 are one false alarm.
	r := sketch([]rowRange{{50, 60}, {100, 101}}, 10, 48, 55, 150, 153)
	if got := computeMeanF1([]replay{r, sketch(nil, 90)}); got != 0.5 {
		t.Errorf("F1 is %g", got)
	}
}

func TestNABRewardsEarlyAndPunishesFalse(t *testing.T) {
	window := []rowRange{{100, 110}}
	for _, c := range []struct {
		flagged []int
		want    float64
	}{{nil, 0}, {[]int{100, 105}, 100}, {[]int{109}, 62.41}, {[]int{50, 100}, 94.5}} {
		if got := standard.at([]replay{sketch(window, c.flagged...)}, 0.5); math.Abs(got-c.want) > 0.01 {
			t.Errorf("flags at %v score %.2f, want %.2f", c.flagged, got, c.want)
		}
	}
}

func TestAFolderIsScored(t *testing.T) {
	text, dir := "timestamp,value,label\n", t.TempDir()
	for i := range 600 {
		value, label := 100+i%3, 0
		if i == 500 {
			value, label = 1000, 1
		}
		text += fmt.Sprintf("%d,%d,%d\n", 1_700_000_000+60*i, value, label)
	}
	if err := os.WriteFile(filepath.Join(dir, "one.csv"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := run(&out, dir); err != nil || !regexp.MustCompile(`event F1 of anomaly +1.000`).MatchString(out.String()) {
		t.Errorf("%v\n%s", err, out.String())
	}
	if err := run(&out, t.TempDir()); err == nil {
		t.Error("an empty directory was scored")
	}
}
