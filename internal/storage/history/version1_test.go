package history

import (
	"encoding/json/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// Each file has the bytes that release 0.1.0 stored for 12 days of a daily wave with one alert,
// and the slots that it read from them.
func TestVersion1ChartsOpenAndContinue(t *testing.T) {
	for _, name := range []string{"version1-15s.json", "version1-60s.json"} {
		var fixture struct {
			Tail, Archive []byte
			StepMs        int64
			Slots         []Slot
		}
		content, err := os.ReadFile(filepath.Join("testdata", name))
		if err == nil {
			err = json.Unmarshal(content, &fixture)
		}
		if err != nil {
			t.Fatal(err)
		}
		r := &recorder{tail: fixture.Tail, archive: fixture.Archive}
		if slots := r.read(t); !slices.Equal(slots, fixture.Slots) {
			t.Errorf("%s: read %+v", name, slots)
		}

		r.add(t, generateDailyWave(fixture.StepMs, 12*day+3*hour)[(12*day+34*minute)/fixture.StepMs:]...)
		slots := r.read(t)
		if countGaps(slots) != 0 || !slices.ContainsFunc(slots, func(s Slot) bool { return s.Alert }) || slots[0].StartMs > fixture.Slots[0].StartMs+day {
			t.Errorf("%s: history was lost: %+v", name, slots)
		}
		if s := slots[len(slots)-60]; s.WidthMs != minute {
			t.Errorf("%s: the last hour starts with %+v", name, s)
		}
	}
}

func TestEarlierPointIsIgnored(t *testing.T) {
	points := generateDailyWave(minute, day)
	r := record(t, points)
	expected := r.read(t)
	r.add(t, points[100], points[len(points)-3])
	if slots := r.read(t); !slices.Equal(slots, expected) {
		t.Errorf("read %+v", slots)
	}
}
