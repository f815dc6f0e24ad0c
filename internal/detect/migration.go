package detect

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/anomalyd/anomalyd/internal/compress"
	"github.com/anomalyd/anomalyd/internal/model"
	"github.com/anomalyd/anomalyd/internal/series"
)

// This file reads version 1, which release 0.1.0 wrote. docs/format-model.md has the layout.
// The two parts migrate separately, since a hot part may be written again while its cold part is not.

// hotV1 is the fixed fields of a version 1 hot part. Blank fields do not carry over.
type hotV1 struct {
	Versions              [3]uint8
	Base                  float64
	Levels, Errors        [3]compress.Wide
	_                     [4]byte
	PointCount, StepMs    uint32
	_                     [4]byte
	TapeOrigin, TapeUnit  compress.Wide
	_                     [12]byte
	CellCount, OpenCell   uint8
	Cells                 [60]int8
	_                     [30]byte
	Widths                [4]compress.Size // below and above, of the one-step residual and of the mean residual
	_                     [8]byte
	CycleTens             uint16
	_                     [3]byte
	TailState             uint8
	Strengths             [3]uint8
	TimeMs                int64
	Value                 float64
	Source                uint32
	_                     [3]byte
	Epoch, ConfigVersion  uint8
	Kind                  series.Kind
	_                     uint8
	_                     uint8
	InputFlags            uint8
	Band                  series.Band
	Priority              uint16
	Cause                 cause
	VerdictFlags          verdictFlags
	_                     [16]byte
	IncidentFlags         uint8
	ValueLow, ValueHigh   compress.Wide
	_                     [26]byte
	RunLength, LongestRun uint16
	_                     [3]byte
}

// incidentV1 follows during an incident.
type incidentV1 struct {
	SinceMs    int64
	Offset, _  compress.Wide
	Evidence   uint16 // in eighths
	PointCount uint8
	Cause      cause
}

// decodeFields decodes little-endian fields from the start of b, and returns the rest.
func decodeFields(b []byte, fields ...any) ([]byte, error) {
	for _, field := range fields {
		size, err := binary.Decode(b, binary.LittleEndian, field)
		if err != nil {
			return nil, fmt.Errorf("%w: version 1: %w", ErrCorrupt, err)
		}
		b = b[size:]
	}
	return b, nil
}

func (s *Series) migrateHot(b []byte) error {
	const signedV1, fractionalV1, firingV1 = 8, 16, 1
	var old hotV1
	var incident incidentV1
	var rate, count float64
	b, err := decodeFields(b, &old)
	for _, optional := range []struct {
		isPresent bool
		field     any
	}{{old.Kind != series.KindGauge, &rate}, {old.Kind == series.KindMean, &count}} {
		if err == nil && optional.isPresent {
			b, err = decodeFields(b, optional.field)
		}
	}
	if err == nil && len(b) > 0 {
		b, err = decodeFields(b, &incident)
	}
	if err != nil {
		return err
	}
	if len(b) > 0 || old.Versions != [3]uint8{1, 1, 1} || old.OpenCell >= uint8(len(old.Cells)) {
		return fmt.Errorf("%w: version 1: versions=%v, openCell=%d, %d extra bytes", ErrCorrupt, old.Versions, old.OpenCell, len(b))
	}

	baseline := old.Base + old.Levels[2].Get()
	if old.CellCount > 0 {
		baseline += old.TapeOrigin.Get() + float64(old.Cells[old.OpenCell])*old.TapeUnit.Get()
	}
	s.model.RestoreHot(clampValue(baseline), old.PointCount, old.StepMs, old.CycleTens, old.Strengths)
	s.hot = hot{
		input: input{
			timeMs: old.TimeMs, value: old.Value, count: count, source: old.Source, epoch: old.Epoch, configVersion: old.ConfigVersion,
			kind: old.Kind, flags: inputFlags(old.InputFlags) & (hasPoint | anySource), counterEvidence: 2 * fallPenalty,
		},
		last: lastVerdict{band: old.Band, priority: old.Priority, cause: old.Cause, flags: old.VerdictFlags &^ noObservation, rate: rate},
	}
	if old.InputFlags&signedV1 != 0 {
		s.input.flags |= isSigned
	}
	if old.InputFlags&fractionalV1 != 0 && old.Kind == series.KindGauge {
		s.input.flags |= isFractional
	}
	if old.Kind == series.KindGauge {
		s.input.counterEvidence = -maxCounterEvidence
	}
	if math.IsNaN(rate) {
		s.last.rate, s.last.flags = 0, s.last.flags|noObservation
	}
	if s.last.flags&hasBand == 0 {
		s.last.band = series.Band{}
	}

	meanError := min(old.Errors[0], old.Errors[1], old.Errors[2]).Get()
	s.band.valueRange = valueRange{old.ValueLow, old.ValueHigh}
	s.band.limits = [statisticCount]compress.Size{old.Widths[0], old.Widths[1], max(old.Widths[0], old.Widths[2]), max(old.Widths[1], old.Widths[3]), compress.SizeOf(2.5 * meanError)}
	if old.TailState > 0 && old.PointCount >= 32 {
		s.band.flags = isReady
	}
	s.detectors.noise.mean.Set(meanError)
	s.detectors.novelty = novelty{mean: compress.WideOf(baseline), meanRange: s.band.valueRange}
	s.detectors.flatline = flatlineDetector{old.RunLength, old.LongestRun}
	// A series whose band reaches zero may be sparse. Its low values are normal until the averages show otherwise.
	if s.detectors.collapse.meanBaseline.Set(baseline); old.Widths[0].Get() > baseline {
		s.detectors.collapse.meanLowBaseline.Set(baseline / 2)
	}
	if incident.Cause != noCause {
		episode := &s.alert.episode
		episode.noteAnomaly(incident.SinceMs, getSide(incident.Offset.Get()), incident.Offset.Get(), signals{isShifted: true})
		episode.cause, episode.pointCount = incident.Cause, max(incident.PointCount, 1)
		if old.IncidentFlags&firingV1 != 0 {
			episode.flags |= isFiring
		}
	}
	return nil
}

// coldV1 is the fixed fields of a version 1 cold part. Each is stored without its zeros.
type coldV1 struct {
	state struct {
		Unit                        float64
		CycleOriginMs               int64
		CyclePeriodMs, _, ZoneHash  uint32
		OffsetSeconds, ShiftSeconds int32
		_                           uint32
	}
	search struct {
		_        [28]byte
		BinCount uint32
	}
	tail struct {
		_          [24]byte
		BlockCount uint32
	}
	profiles [3]struct { // the cycle, the day and the week
		Level        float64
		_            int64
		MeanResidual compress.Wide
		_            [64]byte
		Weight       float32
		_            [4]byte
		UpdateCount  uint32
		_            int16
		SlotCount    uint16
		_            [4]byte
	}
}

func (s *Series) migrateCold(b []byte) error {
	const peakUnits = 4096
	var old coldV1
	if len(b) < 2 || b[1] != 1 {
		return fmt.Errorf("%w: version 1: the cold part has no model version", ErrCorrupt)
	}
	b = b[2:]
	for _, field := range []any{&old.state, &old.search, &old.tail, &old.profiles[0], &old.profiles[1], &old.profiles[2]} {
		raw := make([]byte, binary.Size(field))
		var ok bool
		if b, ok = compress.CutSparse(raw, b); !ok {
			return fmt.Errorf("%w: version 1: the cold part ends within a field of %d bytes", ErrCorrupt, len(raw))
		}
		if _, err := decodeFields(raw, field); err != nil {
			return err
		}
	}
	cycle, day, week := &old.profiles[0], &old.profiles[1], &old.profiles[2]
	if cycle.SlotCount > 60 || !slices.Contains([]uint16{24, 48, 96, 144, 288}, day.SlotCount) || week.SlotCount != 168 ||
		old.search.BinCount > 192 || old.tail.BlockCount > 48 {
		return fmt.Errorf("%w: version 1: slot counts are %d, %d and %d", ErrCorrupt, cycle.SlotCount, day.SlotCount, week.SlotCount)
	}
	var arrays []compress.Array
	addArray := func(length uint32, droppedBits uint) {
		arrays = append(arrays, compress.Array{Values: make([]compress.Half, length), Drop: droppedBits})
	}
	for _, profile := range old.profiles {
		for _, droppedBits := range []uint{0, 7, 10} {
			addArray(uint32(profile.SlotCount), droppedBits)
		}
	}
	addArray(old.search.BinCount, 0)
	for _, droppedBits := range []uint{7, 7, 8, 8} {
		addArray(old.tail.BlockCount, droppedBits)
	}
	if err := s.packer.Decode(b, arrays); err != nil {
		return fmt.Errorf("%w: version 1: %w", ErrCorrupt, err)
	}
	toValues := func(array compress.Array, origin, unit float64) []float64 {
		values := make([]float64, len(array.Values))
		for i, half := range array.Values {
			values[i] = clampValue(origin + half.Get()*unit)
		}
		return values
	}

	unit, meanError := old.state.Unit, s.detectors.noise.mean.Get()
	s.model.RestoreCold(&model.Snapshot{
		Cycle: toValues(arrays[0], 0, unit), Day: toValues(arrays[3], day.Level, unit), Week: toValues(arrays[6], week.Level, unit),
		DayPeriods: float64(day.UpdateCount) / float64(day.SlotCount), WeekPeriods: float64(week.UpdateCount) / float64(week.SlotCount),
		MeanError: meanError, MeanResidual: min(day.MeanResidual.Get(), max(week.MeanResidual.Get(), meanError)),
		CycleOriginMs: old.state.CycleOriginMs, CyclePeriodMs: old.state.CyclePeriodMs,
		ZoneHash: old.state.ZoneHash, OffsetSeconds: old.state.OffsetSeconds, ShiftSeconds: old.state.ShiftSeconds,
		IsSigned: s.input.flags&isSigned != 0,
	}, s.input.timeMs, &s.getParameters().Forecast)

	// The maxima of the residual carry over, and those of the mean residual stand in for the sustained one.
	s.clearColdState()
	for block := range int(old.tail.BlockCount) {
		peaks := [statisticCount]compress.Size{noiseLevel: compress.SizeOf(1.3 * meanError)}
		for statistic, array := range arrays[10:] {
			peaks[statistic] = compress.SizeOf(array.Values[block].Get() * unit / peakUnits * [...]float64{1.15, 1.15, 1.5, 1.5}[statistic])
		}
		s.maxima.add(&peaks)
	}
	s.coldLoaded, s.coldChanged = true, true
	return nil
}
