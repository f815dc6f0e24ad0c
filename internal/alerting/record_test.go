package alerting

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/envelope"
)

var testKey = series.Key{Resource: "db", Metric: "latency", Labels: series.LabelsFromMap(map[string]string{"zone": "a"})}

func FuzzDecodeRecord(f *testing.F) {
	verdict := series.NewEmptyVerdict(series.StatusLearning, "")
	seed := record{key: testKey, alerts: []Alert{newAlert("spike", 1, 2, &verdict)}}
	f.Add(seed.encode()[envelope.HeaderBytes:])
	f.Fuzz(func(t *testing.T, body []byte) {
		decoded, err := decodeRecord(envelope.Append(nil, recordVersion, body))
		if err != nil {
			return
		}
		if again, err := decodeRecord(decoded.encode()); err != nil || !bytes.Equal(again.encode(), decoded.encode()) {
			t.Fatalf("%+v became %+v, with error %v", decoded, again, err)
		}
	})
}

// The series' clock steps back, so alerts share a SinceMs. After each event, a suffix of the events is delivered again.
func TestRedeliveredEventsChangeNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		once, repeated := draft{key: testKey}, draft{key: testKey}
		var events []*record
		var firingSinceMs int64
		openingCount := 0
		for arrivalMs := range int64(rapid.IntRange(1, 30).Draw(t, "eventCount")) {
			alert := newAlert("spike", firingSinceMs, arrivalMs, &series.Verdict{})
			alert.IsActive, alert.PeakDeviation = true, rapid.Float64Range(0, 9).Draw(t, "deviation")
			if firingSinceMs == 0 {
				firingSinceMs, openingCount = rapid.Int64Range(1, 3).Draw(t, "sinceMs"), openingCount+1
				alert.SinceMs, alert.IsOpening = firingSinceMs, true
			}
			if rapid.Bool().Draw(t, "ends") {
				alert.Ending, firingSinceMs = EndingCleared, 0
			}
			events = append(events, &record{alerts: []Alert{alert}})
			once.mergeEvent(events[len(events)-1])
			for _, event := range events[rapid.IntRange(0, len(events)-1).Draw(t, "firstIndex"):] {
				repeated.mergeEvent(event)
			}
		}
		if !slices.Equal(once.alerts, repeated.alerts) || len(once.alerts) != openingCount || once.isFiring() != (firingSinceMs != 0) {
			t.Fatalf("%d openings gave\n%s, and with redelivery\n%s", openingCount, fmt.Sprintln(once.alerts), fmt.Sprintln(repeated.alerts))
		}
	})
}
