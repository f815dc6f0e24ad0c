package series

import (
	"maps"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// IDs name stored fields, so a change here would orphan every series.
func TestIDsNeverChange(t *testing.T) {
	key := Key{"web-1", "cpu", LabelsFromMap(map[string]string{"mode": "idle", "core": "0"})}
	if id, hash := key.ID(), key.Hash(); id != 0x374599815150816d || hash != 0xd5340acaea73f755 {
		t.Errorf("got %#x and %#x", id, hash)
	}
}

func TestNamesRoundTrip(t *testing.T) {
	text := rapid.StringN(1, 150, 300)
	rapid.Check(t, func(r *rapid.T) {
		labels := rapid.MapOfN(text, text, 0, 10).Draw(r, "labels")
		key := Key{"r", text.Draw(r, "metric"), LabelsFromMap(labels)}
		parsed, err := ParseName("r", string(key.AppendName(nil)))
		if err != nil || parsed != key || !maps.Equal(parsed.Labels.Map(), labels) {
			r.Fatalf("got %v, %v", parsed, err)
		}
	})
}

func TestCheckNamesTheCause(t *testing.T) {
	many := map[string]string{}
	for i := range MaxLabels + 1 {
		many[string(rune('a'+i))] = "v"
	}
	for cause, key := range map[string]Key{
		"metric is empty": {Resource: "r"},
		"1024 bytes":      {Resource: strings.Repeat("r", MaxNameBytes+1), Metric: "m"},
		"128 labels":      {"r", "m", LabelsFromMap(many)},
		"8192 bytes":      {"r", "m", LabelsFromMap(map[string]string{"a": strings.Repeat("v", MaxLabelsBytes)})},
		"name is empty":   {"r", "m", LabelsFromMap(map[string]string{"": "v"})},
		"repeated":        {"r", "m", Labels(AppendLabels(nil, []Label{{"a", "1"}, {"a", "2"}}))},
		"UTF-8":           {"r", "m", LabelsFromMap(map[string]string{"a": "\xff"})},
	} {
		if reason := key.Check(); !strings.Contains(string(reason), cause) {
			t.Errorf("got %q, want %q in it", reason, cause)
		}
	}
}

func FuzzParseName(f *testing.F) {
	f.Add("\x03cpu\x04mode\x04idle")
	f.Add("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01")
	f.Fuzz(func(t *testing.T, name string) {
		if key, err := ParseName("r", name); err == nil {
			if again, err := ParseName("r", string(key.AppendName(nil))); err != nil || again != key {
				t.Errorf("%v came back as %v: %v", key, again, err)
			}
		}
	})
}
