package seriesstore

import (
	"encoding/binary"
	"errors"

	"github.com/anomalyd/anomalyd/internal/detect"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/envelope"
	"github.com/anomalyd/anomalyd/internal/storage/history"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

// FormatVersion is the version of the envelope that this build writes.
const FormatVersion = 1

// Condition is what was found where a series' record would be.
type Condition uint8

const (
	// Absent means no record, or one whose time has run out.
	Absent Condition = iota
	// Valid means that the record was read.
	Valid
	// Corrupt means a damaged record, which counts as none.
	Corrupt
	// Newer means a record in a format that this build does not know, and must not touch.
	Newer
)

// Record is one series, decoded. It is large and meant to be reused.
// Unless its Condition is Sound, it holds a new series.
type Record struct {
	Condition Condition
	// ArrivedMs is when the last point arrived.
	ArrivedMs int64
	Detector  detect.Series

	tail    history.Tail
	flusher history.Flusher

	hasCold     bool
	coldLost    bool   // the cold field was missing or damaged
	coldChanged bool   // apart from the detector's share, which it tracks itself
	archive     []byte // the stored bytes, or one of archives
	archives    [2][]byte
	nextArchive int

	event    []byte
	hasEvent bool
}

// Reset makes r a new series.
func (r *Record) Reset() {
	r.Detector.Reset()
	r.tail.Reset()
	r.Condition, r.ArrivedMs, r.archive = Absent, 0, nil
	r.hasCold, r.coldLost, r.coldChanged = true, false, true
}

// HasCold reports whether the cold part is in memory.
func (r *Record) HasCold() bool {
	return r.hasCold
}

// NeedsCold reports whether evaluating the sample would touch the cold part.
func (r *Record) NeedsCold(sample *series.Sample, rule *series.Rule) bool {
	return r.Detector.NeedsCold(sample, rule) || r.tail.IsFull(sample.TimeMs)
}

// EvaluatePoint runs the detector and charts the verdict. If needsCold, the cold part must be in memory.
// It reports whether the record changed.
func (r *Record) EvaluatePoint(sample *series.Sample, rule *series.Rule, needsCold bool, verdict *series.Verdict) bool {
	changed := r.Detector.EvaluatePoint(sample, rule, verdict)
	if verdict.Status.IsAccepted() {
		if needsCold {
			r.flushTail()
		}
		r.tail.Add(sample.TimeMs, verdict)
	}
	return changed
}

// flushTail moves the chart's newest slots to the archive, which starts again if it cannot be read.
func (r *Record) flushTail() {
	archive, err := r.flusher.Flush(r.getSpareArchive(), r.archive, &r.tail)
	if err != nil {
		archive, _ = r.flusher.Flush(r.getSpareArchive(), nil, &r.tail)
	}
	r.setArchive(archive)
}

func (r *Record) getSpareArchive() []byte {
	return r.archives[r.nextArchive][:0]
}

func (r *Record) setArchive(archive []byte) {
	r.archives[r.nextArchive], r.nextArchive = archive, 1-r.nextArchive
	r.archive, r.coldChanged = archive, true
}

// ReadHistory returns the chart, oldest first. It needs the cold part.
func (r *Record) ReadHistory() ([]history.Slot, error) {
	return history.Read(r.archive, &r.tail)
}

// MergeModel takes what trained has learned, and its chart for the time before r's own.
// Both need their cold parts. It reports whether r changed.
func (r *Record) MergeModel(trained *Record, rule *series.Rule) bool {
	if !r.Detector.MergeModel(&trained.Detector, rule) {
		return false
	}
	if r.Condition != Valid {
		r.tail, r.archive = trained.tail, trained.archive
		return true
	}
	if merged, err := r.flusher.Backfill(r.getSpareArchive(), r.archive, &r.tail, trained.archive, &trained.tail); err == nil {
		r.setArchive(merged)
	}
	return true
}

// decodeHot reads a hot field. A record whose last point arrived before oldestMs counts as absent.
func (r *Record) decodeHot(field []byte, oldestMs int64) {
	condition := Absent
	if len(field) > 0 {
		condition = classifyError(r.parseHot(field))
	}
	if condition == Valid && r.ArrivedMs < oldestMs {
		condition = Absent
	}
	if condition == Valid {
		r.hasCold, r.coldLost, r.coldChanged, r.archive = false, false, false, nil
	} else {
		r.Reset()
	}
	r.Condition = condition
}

func (r *Record) parseHot(field []byte) error {
	body, err := envelope.Open(field[min(kv.TokenBytes, len(field)):], FormatVersion)
	if err != nil {
		return err
	}
	if len(body) < 8 {
		return detect.ErrCorrupt
	}
	r.ArrivedMs = int64(binary.LittleEndian.Uint64(body))
	tail, learned, err := cutChart(body[8:])
	if err != nil {
		return err
	}
	if err := r.Detector.DecodeHot(learned); err != nil {
		return err
	}
	return r.tail.Decode(tail)
}

// decodeCold reads a cold field after a sound hot one. If it is damaged, the series goes on without it.
func (r *Record) decodeCold(field []byte) {
	r.hasCold = true
	switch classifyError(r.parseCold(field)) {
	case Newer:
		r.Condition = Newer
	case Corrupt:
		r.Detector.ResetCold()
		r.archive, r.coldLost, r.coldChanged = nil, true, true
	}
}

func (r *Record) parseCold(field []byte) error {
	body, err := envelope.Open(field, FormatVersion)
	if err != nil {
		return err
	}
	archive, learned, err := cutChart(body)
	if err != nil {
		return err
	}
	r.archive = archive
	return r.Detector.DecodeCold(learned)
}

func (r *Record) appendHot(dst []byte, token kv.Token) []byte {
	dst, body := envelope.Begin(token.Append(dst), FormatVersion)
	dst = binary.LittleEndian.AppendUint64(dst, uint64(r.ArrivedMs))
	chart := len(dst)
	dst = endChart(r.tail.Append(append(dst, 0, 0)), chart)
	return envelope.End(r.Detector.AppendHot(dst), body)
}

// raiseArrivalTime moves the arrival in a sound hot field up to earliestMs, in place.
func raiseArrivalTime(hot []byte, earliestMs int64) {
	body, err := envelope.Open(hot[min(kv.TokenBytes, len(hot)):], FormatVersion)
	if err == nil && len(body) >= 8 && int64(binary.LittleEndian.Uint64(body)) < earliestMs {
		binary.LittleEndian.PutUint64(body, uint64(earliestMs))
		envelope.End(hot, kv.TokenBytes+envelope.HeaderBytes)
	}
}

func (r *Record) isColdChanged() bool {
	return r.hasCold && (r.coldChanged || r.Detector.IsColdChanged())
}

func (r *Record) appendCold(dst []byte) []byte {
	dst, body := envelope.Begin(dst, FormatVersion)
	dst = endChart(append(append(dst, 0, 0), r.archive...), body)
	return envelope.End(r.Detector.AppendCold(dst), body)
}

func classifyError(err error) Condition {
	switch {
	case err == nil:
		return Valid
	case errors.Is(err, detect.ErrNewerFormat), errors.Is(err, envelope.ErrNewerVersion):
		return Newer
	}
	return Corrupt
}

// endChart fills in the two bytes at dst[at] with the length of what follows them.
func endChart(dst []byte, at int) []byte {
	binary.LittleEndian.PutUint16(dst[at:], uint16(len(dst)-at-2))
	return dst
}

func cutChart(b []byte) (chart, rest []byte, err error) {
	if len(b) >= 2 {
		if end := 2 + int(binary.LittleEndian.Uint16(b)); end <= len(b) {
			return b[2:end:end], b[end:], nil
		}
	}
	return nil, nil, detect.ErrCorrupt
}
