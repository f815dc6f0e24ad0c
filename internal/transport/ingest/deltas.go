package ingest

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

const (
	deltaPrefix = "delta:"
	// minRateWindow is the shortest interval of a rate. A connector reports once per batch, many times a second.
	minRateWindow = 5 * time.Second
	// recentDeltaCount is how far out of order a delta may arrive. The Collector exports on 10 goroutines.
	recentDeltaCount = 16
	// maxDeltaAttempts bounds the retries after conflicts. In each, another request has succeeded.
	maxDeltaAttempts = 64
)

// deltaReport is a delta with no start time, whose interval follows from the stream's earlier reports.
type deltaReport struct {
	key    series.Key
	sample series.Sample
	timeNs uint64
	origin origin
}

// deltaWindow accumulates a stream's deltas. It is stored in little-endian order.
type deltaWindow struct {
	StartNs uint64
	Sum     float64
	// LastRate is that of the window that ended at StartNs, if HasRate.
	LastRate float64
	HasRate  bool
	// RecentNs holds the latest times that were added, in ascending order, to recognise a resend.
	RecentNs [recentDeltaCount]uint64
}

// addDelta returns the rate per second if the delta ends a window. A resend returns the same and changes nothing.
func (w *deltaWindow) addDelta(timeNs uint64, value float64) (rate float64, hasRate bool) {
	index, isResend := slices.BinarySearch(w.RecentNs[:], timeNs)
	if isResend || index == 0 {
		return w.LastRate, w.HasRate && timeNs == w.StartNs
	}
	copy(w.RecentNs[:index-1], w.RecentNs[1:index])
	w.RecentNs[index-1] = timeNs
	if w.StartNs == 0 { // the interval of the first delta is unknown
		w.StartNs = timeNs
		return 0, false
	}
	w.Sum += value
	if timeNs < w.StartNs+uint64(minRateWindow) {
		return 0, false
	}
	w.LastRate, w.HasRate = w.Sum/time.Duration(timeNs-w.StartNs).Seconds(), true
	w.StartNs, w.Sum = timeNs, 0
	return w.LastRate, true
}

// AddOpenDelta adds a delta that has no start time. The deltas of a stream give one rate per window.
func (b *Batch) AddOpenDelta(key series.Key, sample series.Sample, timeNs uint64) {
	b.flushIfFull()
	if b.deferDelta(key, sample, timeNs, fromSample) {
		b.received.Samples++
	} else {
		b.AddSample(key, sample, "")
	}
}

// deferDelta queues the delta. It returns false for one that the engine will reject or skip.
func (b *Batch) deferDelta(key series.Key, sample series.Sample, timeNs uint64, pointOrigin origin) bool {
	if b.backend.Streams == nil || !b.backend.Streams.isAdmitted(key, sample) {
		return false
	}
	b.deltas = append(b.deltas, deltaReport{key, sample, timeNs, pointOrigin})
	return true
}

// addDeltaRates adds the queued deltas to their windows, and a point for each window that ends.
// A lost update would lose counts, so it repeats the streams that another request wrote in between.
func (b *Batch) addDeltaRates() error {
	streams := b.backend.Streams
	keys, byKey := groupByStream(b.deltas, func(r *deltaReport) string { return formatStreamKey(deltaPrefix, r.key, &r.sample) })
	for attempt := 0; len(keys) > 0; attempt++ {
		if attempt == maxDeltaAttempts {
			return fmt.Errorf("%w: too many concurrent requests have deltas of %s", kv.ErrUnavailable, byKey[keys[0]][0].key)
		}
		states, err := streams.readStates(keys)
		if err != nil {
			return err
		}
		writes, rates := make([]kv.Write, len(keys)), make([][]deltaReport, len(keys))
		for i, key := range keys {
			var body []byte
			body, rates[i] = applyDeltas(states[i].body, byKey[key])
			writes[i] = newStreamWrite(key, states[i].token, body)
		}
		if err := streams.store.Write(streams.ctx, writes); err != nil {
			return err
		}
		keys = keys[:0]
		for i, write := range writes {
			if !write.Changes[0].Applied {
				keys = append(keys, write.Key)
				continue
			}
			for _, rate := range rates[i] {
				b.addPoint(rate.key, rate.sample, rate.origin)
			}
			if reports := byKey[write.Key]; reports[0].origin == fromSample && len(reports) > len(rates[i]) {
				b.skipped[ReasonAccumulated] += len(reports) - len(rates[i])
			}
		}
	}
	return nil
}

// applyDeltas returns the encoded window after the reports, and the rates that they give.
func applyDeltas(encoded []byte, reports []*deltaReport) (updated []byte, rates []deltaReport) {
	var window deltaWindow
	_, _ = binary.Decode(encoded, binary.LittleEndian, &window) // an absent state leaves it zero
	for _, report := range reports {
		if value, hasRate := window.addDelta(report.timeNs, report.sample.Value); hasRate {
			rates = append(rates, *report)
			rates[len(rates)-1].sample.Value = value
		}
	}
	updated, _ = binary.Append(nil, binary.LittleEndian, &window) // its size is fixed
	return updated, rates
}
