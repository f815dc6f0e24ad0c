// Package ingest is what remote write and OTLP share: a request's points, decoded in place and
// within limits, and their outcome.
package ingest

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/anomalyd/anomalyd/internal/series"
)

// Limits on what one request may expand to. Prometheus sends 2,000 samples at a time and the
// Collector 8,192, but a Collector without batching sends a whole scrape.
const (
	MaxPoints = 500_000
	// MaxNameBytes counts a name or label again for every point that refers to it.
	MaxNameBytes = 256 << 20
)

// A request is evaluated in parts of this size, so that its memory does not grow with what it expands to.
const partPoints, partArenaBytes, partBuckets = 10_000, 4 << 20, 256 << 10

// maxLabels is enough for a key to be invalid, even after its name, resource and replica are taken out.
const maxLabels = series.MaxLabels + 5

// origin is what a point was in the request.
type origin uint8

const (
	fromSample origin = iota
	fromHistogram
	fromSameHistogram // as the point before
	derived           // a further point of a histogram, whose rejection is not reported
)

// Counts counts a request's data as its sender does: a histogram or summary counts once, however many points it gives.
type Counts struct{ Samples, Histograms int }

// Total is samples and histograms together.
func (c Counts) Total() int { return c.Samples + c.Histograms }

// Report is the outcome of a request, up to its first error.
type Report struct {
	// Rejected were invalid or refused. Accepted is all the rest: duplicate, late and skipped too.
	Accepted, Rejected Counts
	// Skipped never became points. It is valid until the batch's next Reset.
	Skipped map[series.Reason]int

	firstRejection string
}

// Message describes the rejected points.
func (r *Report) Message() string {
	return fmt.Sprintf("%d points were accepted and %d rejected; the first of those is %s", r.Accepted.Total(), r.Rejected.Total(), r.firstRejection)
}

// Evaluator fills in a verdict for each point, as engine.Evaluate does.
type Evaluator func([]series.Point, []series.Verdict) error

// Backend is where a Batch sends its points, and keeps the state between two reports of a stream.
type Backend struct {
	Evaluate Evaluator
	// EndSeries, if set, gets the stale markers of a part after its points.
	EndSeries func([]series.Point) error
	// Streams may be nil, which omits the points that depend on an earlier report.
	Streams *StreamStore
}

// Batch collects the points of one request. It keeps the first error, which ends all decoding.
type Batch struct {
	// Arena holds the text of keys that is not in the request as it stands. Decoders append to it.
	Arena []byte

	backend  Backend
	points   []series.Point
	markers  []series.Point
	origins  []origin
	verdicts []series.Verdict

	// The reports of the current part that wait for their stream's state.
	cumulatives []cumulativeReport
	deltas      []deltaReport
	bucketCount int

	received              Counts
	skipped               map[series.Reason]int
	pointCount, nameBytes int
	report                Report
	err                   error
}

// Reset readies the batch for another request, in the same memory.
func (b *Batch) Reset(backend Backend) {
	if b.skipped == nil {
		b.skipped = map[series.Reason]int{}
	}
	clear(b.skipped)
	*b = Batch{Arena: b.Arena[:0], backend: backend, points: b.points[:0], origins: b.origins[:0], verdicts: b.verdicts, skipped: b.skipped}
}

// Finish evaluates the remaining points, unless the request has failed.
func (b *Batch) Finish() (Report, error) {
	b.evaluatePart()
	b.report.Skipped = b.skipped
	return b.report, b.err
}

// Fail ends the request, unless err is nil.
func (b *Batch) Fail(err error) {
	if b.err == nil {
		b.err = err
	}
}

// ArenaSince returns what was appended to the arena since it had this length.
func (b *Batch) ArenaSince(start int) string {
	return unsafe.String(unsafe.SliceData(b.Arena[start:]), len(b.Arena)-start)
}

// AppendLabel truncates a label set just past the size at which its key is invalid.
func AppendLabel(labels []series.Label, label series.Label) []series.Label {
	const maxLength = series.MaxLabelsBytes + 1
	if label.Value == "" || len(labels) == maxLabels {
		return labels
	}
	return append(labels, series.Label{Name: label.Name[:min(len(label.Name), maxLength)], Value: label.Value[:min(len(label.Value), maxLength)]})
}

// ReserveLabels counts the labels of the next key against MaxNameBytes, and reports whether decoding continues.
func (b *Batch) ReserveLabels(labels []series.Label) bool {
	const lengthBytes = 2
	b.flushIfFull()
	size := 0
	for i := range labels {
		size += len(labels[i].Name) + len(labels[i].Value) + lengthBytes
	}
	return b.reserveBytes(size)
}

func (b *Batch) reserveBytes(size int) bool {
	// A series with one point is counted twice, once by Afford and once by addPoint.
	if b.nameBytes += size; b.nameBytes > 2*MaxNameBytes {
		b.Fail(fmt.Errorf("%w: its names and labels expand to over %d MiB; send smaller batches", ErrTooLarge, MaxNameBytes>>20))
	}
	return b.err == nil
}

func (b *Batch) addPoint(key series.Key, sample series.Sample, pointOrigin origin) {
	if b.pointCount++; b.pointCount > MaxPoints {
		b.Fail(fmt.Errorf("%w: it holds over %d points; send smaller batches", ErrTooLarge, MaxPoints))
	}
	if b.reserveBytes(len(key.Resource) + len(key.Metric) + len(key.Labels)) {
		b.points, b.origins = append(b.points, series.Point{Key: key, Sample: sample}), append(b.origins, pointOrigin)
	}
}

func (b *Batch) addMarker(key series.Key, sample series.Sample) {
	if b.reserveBytes(len(key.Resource) + len(key.Metric) + len(key.Labels)) {
		b.markers = append(b.markers, series.Point{Key: key, Sample: sample})
	}
}

func (b *Batch) flushIfFull() {
	if len(b.points)+len(b.deltas)+len(b.markers) >= partPoints || b.bucketCount >= partBuckets || len(b.Arena) >= partArenaBytes {
		b.evaluatePart()
		b.Arena = make([]byte, 0, len(b.Arena)) // the decoder may still refer to the old one
	}
}

func (b *Batch) evaluatePart() {
	var baselines []baselineWrite
	if b.err == nil && len(b.deltas) > 0 {
		b.Fail(b.addDeltaRates())
	}
	if b.err == nil && len(b.cumulatives) > 0 {
		var err error
		baselines, err = b.addIntervalQuantiles()
		b.Fail(err)
	}
	points := b.points
	b.verdicts = slices.Grow(b.verdicts[:0], len(points))[:len(points)]
	if b.err == nil {
		b.err = b.backend.Evaluate(points, b.verdicts)
	}
	if b.err == nil && len(baselines) > 0 {
		b.err = b.writeBaselines(baselines)
	}
	if b.err == nil && len(b.markers) > 0 && b.backend.EndSeries != nil {
		b.err = b.backend.EndSeries(b.markers)
	}
	if b.err == nil {
		b.countRejections()
	}
	b.points, b.origins, b.markers = points[:0], b.origins[:0], b.markers[:0]
	b.cumulatives, b.deltas, b.bucketCount = nil, nil, 0
}

func (b *Batch) isRejected(index int) bool {
	return b.verdicts[index].Status == series.StatusInvalid || b.verdicts[index].Status == series.StatusRefused
}

func (b *Batch) countRejections() {
	r := &b.report
	for i, pointOrigin := range b.origins {
		if pointOrigin == derived || !b.isRejected(i) {
			continue
		}
		if r.firstRejection == "" {
			// Quoting makes any key valid UTF-8 on one line, and the precision keeps it short.
			key := b.points[i].Key
			r.firstRejection = fmt.Sprintf("%s (%s): metric %.60q of %.60q with labels %.60q",
				b.verdicts[i].Status, b.verdicts[i].Reason, key.Metric, key.Resource, key.Labels.Map())
		}
		if pointOrigin == fromSample {
			r.Rejected.Samples++
		} else if pointOrigin == fromHistogram || !b.isRejected(i-1) {
			r.Rejected.Histograms++
		}
	}
	r.Accepted = Counts{b.received.Samples - r.Rejected.Samples, b.received.Histograms - r.Rejected.Histograms}
}
