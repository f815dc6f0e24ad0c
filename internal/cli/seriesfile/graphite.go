package seriesfile

import (
	"cmp"
	"strings"

	"github.com/anomalyd/anomalyd/internal/series"
)

// addGraphiteSeries adds the [value, time] pairs of one target in the JSON of Graphite's render API.
// A null value means that the interval has no data, and gives no row.
func (o *objects) addGraphiteSeries(target string, pairs [][2]string) error {
	key := series.Key{Metric: target}
	// A tagged series is path;tag=value;... Any other target, such as a function call, is kept whole.
	if path, tags, isTagged := strings.Cut(target, ";"); isTagged && !strings.Contains(path, "(") {
		labels := map[string]string{}
		for tag := range strings.SplitSeq(tags, ";") {
			name, value, _ := strings.Cut(tag, "=")
			labels[name] = cmp.Or(value, name)
		}
		key = series.Key{Metric: path, Labels: series.LabelsFromMap(labels)}
	}
	var found *Series
	for _, pair := range pairs {
		if pair[0] == "" {
			continue
		}
		if found == nil {
			found = o.internExportedSeries(key)
		}
		if err := o.addSample(found, pair[1], pair[0]); err != nil {
			return err
		}
	}
	return nil
}
