// Package detect evaluates the points of one series through a pipeline of stages:
//
//	preprocess → forecast → band → detectors → suppression → alert state
//
// State has a hot part, which every point needs, and a cold part, which few do. Verdicts
// are the same however often either is encoded and decoded between points.
package detect

import (
	"math"

	"github.com/anomalyd/anomalyd/internal/compress"
	"github.com/anomalyd/anomalyd/internal/model"
	"github.com/anomalyd/anomalyd/internal/series"
)

const (
	minuteMs = 60_000
	hourMs   = 60 * minuteMs
	dayMs    = 24 * hourMs
)

// Series is the state of one series. It is large and meant to be reused. It starts with Reset or DecodeHot.
type Series struct {
	// Parameters are the defaults if nil. Only an evaluation of the detector itself sets them.
	Parameters *Parameters

	hot
	cold
	model                   model.Model
	packer                  compress.Packer
	scratch                 []byte
	coldLoaded, coldChanged bool
}

// hot is this package's share of the hot part. The memory of each field is one stored section.
type hot struct {
	input     input
	band      band
	detectors detectors
	alert     alertState
	last      lastVerdict
}

// cold is this package's share of the cold part.
type cold struct {
	maxima   maxima
	drift    drift
	feedback feedbackLog
}

func (s *Series) getParameters() *Parameters {
	if s.Parameters != nil {
		return s.Parameters
	}
	return &defaultParameters
}

// Reset makes s a new series.
func (s *Series) Reset() {
	s.hot, s.coldLoaded, s.coldChanged = hot{}, true, true
	s.last.flags = noObservation
	s.clearColdState()
	s.model.Reset()
}

func (s *Series) clearColdState() {
	s.maxima.blockCount, s.drift, s.feedback = 0, drift{}, feedbackLog{}
}

// lastVerdict is what is kept of the last verdict, for a resend and for reads.
type lastVerdict struct {
	band     series.Band
	priority uint16 // in priorityUnits
	cause    cause
	flags    verdictFlags
	_        [4]byte
	rate     float64 // the observed value, unless the series is a gauge
}

const priorityUnits = 1 << 16

type verdictFlags uint8

const (
	hasBand verdictFlags = 1 << iota
	isSkipped
	isUnwatched // the value is on a side that the rule ignores
	noObservation
)

func (l *lastVerdict) getStatus() series.Status {
	switch {
	case l.flags&hasBand != 0:
		return series.StatusScored
	case l.flags&isSkipped != 0:
		return series.StatusSkipped
	}
	return series.StatusLearning
}

func (s *Series) getLastObserved() float64 {
	switch {
	case s.last.flags&noObservation != 0:
		return math.NaN()
	case s.input.kind == series.KindGauge:
		return clampValue(s.input.value)
	}
	return s.last.rate
}

// fillVerdict fills v from what is kept of the last point.
func (s *Series) fillVerdict(v *series.Verdict) {
	last := &s.last
	v.Status, v.Reason, v.Observed, v.Progress = last.getStatus(), reasons[last.cause], s.getLastObserved(), s.getProgress()
	v.Band, v.Score, v.Priority = last.band, 0, float64(last.priority)/priorityUnits
	switch last.flags & (hasBand | isUnwatched) {
	case hasBand:
		v.Score = computeScore(v.Observed, &last.band)
	case hasBand | isUnwatched:
	default:
		nan := math.NaN()
		v.Band, v.Score, v.Priority = series.Band{Expected: nan, Lower: nan, Upper: nan}, nan, nan
		if v.Status == series.StatusLearning {
			v.Progress = min(v.Progress, maxProgress)
		}
	}
	v.Anomaly, v.Gated, v.Opened = v.Score > 1, last.cause == gated, false
	v.Alert, v.AlertSinceMs, v.Periods = false, 0, series.Periods{}
	if alert, ok := s.GetAlert(); ok {
		v.Alert, v.AlertSinceMs, v.Reason = true, alert.SinceMs, alert.Reason
	}
	if s.model.IsSeasonal() {
		s.model.FillPeriods(&v.Periods)
	}
}

const maxProgress = 0.99

func (s *Series) getProgress() float32 {
	if s.band.isReady() {
		return 1
	}
	return min(float32(s.model.GetPointCount())/learningPoints, maxProgress)
}

func clampValue(value float64) float64 {
	return compress.Clamp(value, -compress.Largest, compress.Largest)
}
