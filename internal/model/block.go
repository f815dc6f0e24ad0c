package model

import (
	"math"

	"github.com/anomalyd/anomalyd/internal/compress"
)

// maxCells is the most cells in a block. The cold part is read and written once a block.
const maxCells = 24

// cellMinutes are the possible lengths of a cell. Each divides a day.
var cellMinutes = [...]int64{1, 2, 5, 10, 15, 30, 60, 120, 360, 720, 1440}

// A cell is 16 bits. Until time has passed it, it holds a forecast and a spread. After that it holds an observation.
const (
	spreadBits      = 6
	maxForecastCode = 1<<(16-spreadBits) - 1
	spreadSteps     = 4  // per octave
	unitSpreadCode  = 12 // so spreads run from 1/8 to 27
	// Spread codes from firstMarginCode on give a margin instead, from 2 to 2,600 forecast units.
	firstMarginCode = 32
	marginSteps     = 3 // per octave

	errorBits       = 5  // 0 marks a cell with no point
	errorSteps      = 2  // per octave
	residualSteps   = 32 // per octave, so a residual is kept to 1%
	maxResidualCode = 1<<(15-errorBits) - 1
)

// block carries the forecast of up to maxCells cells, and collects what was observed in them.
type block struct {
	startSeconds    uint32
	forecastUnit    compress.Wide
	meanResidual    compress.Wide // of the open cell
	meanError       compress.Size // of the open cell
	observationUnit compress.Size
	openPointCount  uint16
	previousCode    uint16 // the forecast of the cell before the open one
	cells           [maxCells]uint16
	cellIndex       uint8 // into cellMinutes
	cellCount       uint8
	openCell        uint8
	_               uint8
}

func (b *block) startMs() int64 { return int64(b.startSeconds) * 1000 }

func (b *block) cellMs() int64 { return cellMinutes[b.cellIndex] * minuteMs }

func (b *block) contains(timeMs int64) bool {
	elapsedMs := timeMs - b.startMs()
	return elapsedMs >= int64(b.openCell)*b.cellMs() && elapsedMs < int64(b.cellCount)*b.cellMs()
}

// load fills the cells, and returns the forecast of code 0. forecasts also has the cell before the block, at index 0.
// The forecast's unit resolves at least minRange.
func (b *block) load(forecasts, spreads, margins []float64, minRange, observationUnit float64) (origin float64) {
	low, high := forecasts[0], forecasts[0]
	for _, forecast := range forecasts {
		low, high = min(low, forecast), max(high, forecast)
	}
	b.forecastUnit = compress.WideOf(max(high-low, minRange) / maxForecastCode)
	b.observationUnit = compress.SizeOf(max(observationUnit, b.forecastUnit.Get()/8))
	b.cellCount, b.openCell, b.openPointCount, b.meanResidual, b.meanError = uint8(len(spreads)), 0, 0, 0, 0
	scale := 1 / b.forecastUnit.Get()
	encode := func(forecast float64) uint16 {
		return uint16(compress.Clamp((forecast-low)*scale+0.5, 0, maxForecastCode))
	}
	b.previousCode = encode(forecasts[0])
	for i, spread := range spreads {
		code := compress.Clamp(compress.Log2(spread)*spreadSteps+unitSpreadCode+0.5, 0, firstMarginCode-1)
		if margins[i] > 0 {
			code = firstMarginCode + compress.Clamp((compress.Log2(margins[i]*scale)-1)*marginSteps+0.75, 0, firstMarginCode-1)
		}
		b.cells[i] = encode(forecasts[i+1])<<spreadBits | uint16(code)
	}
	clear(b.cells[len(spreads):])
	return low
}

// seek opens the cell of a time within the block, and returns its forecast relative to the origin, its spread and its margin.
func (b *block) seek(timeMs, stepMs int64) (offset, spread, margin float64) {
	cellMs := b.cellMs()
	elapsedMs := timeMs - b.startMs() - int64(b.openCell)*cellMs
	for ; elapsedMs >= cellMs && b.openCell+1 < b.cellCount; elapsedMs -= cellMs {
		b.closeCell()
	}
	cell := b.cells[b.openCell]
	code := float64(cell >> spreadBits)
	if 3*stepMs < 2*cellMs {
		// The gentler slope to a neighbour keeps curves smooth and edges sharp.
		slope := code - float64(b.previousCode)
		next := 0.0
		if b.openCell+1 < b.cellCount {
			next = float64(b.cells[b.openCell+1]>>spreadBits) - code
		}
		code += compress.Clamp(slope, min(next, 0), max(next, 0)) * (float64(elapsedMs)/float64(cellMs) - 0.5)
	}
	unit, spreadCode := b.forecastUnit.Get(), float64(cell&(1<<spreadBits-1))
	if spreadCode >= firstMarginCode {
		return code * unit, 1, compress.Exp2((spreadCode-firstMarginCode)/marginSteps+1) * unit
	}
	return code * unit, compress.Exp2((spreadCode - unitSpreadCode) / spreadSteps), 0
}

// record adds a point to the open cell: its residual from the cell's forecast, and its forecast error.
func (b *block) record(residual, forecastError float64) {
	b.openPointCount = max(b.openPointCount, b.openPointCount+1)
	rate := 1 / float64(b.openPointCount)
	b.meanResidual.Follow(residual, rate)
	meanError := b.meanError.Get()
	b.meanError = compress.SizeOf(meanError + max(rate, 0.1)*(forecastError-meanError))
}

// closeCell replaces the open cell's forecast by its observation, on a logarithmic scale.
func (b *block) closeCell() {
	cell := &b.cells[b.openCell]
	b.previousCode, *cell = *cell>>spreadBits, 0
	if b.openPointCount > 0 {
		residual := b.meanResidual.Get()
		if b.observationUnit == 0 {
			b.observationUnit = compress.SizeOf(max(math.Abs(residual), b.meanError.Get()) / 256)
		}
		scale := 1 / b.observationUnit.Get()
		residualCode := int16(compress.Clamp(compress.Log2(1+max(math.Abs(residual)*scale, 0))*residualSteps+0.5, 0, maxResidualCode))
		errorCode := int16(compress.Clamp(compress.Log2(1+b.meanError.Get()*scale)*errorSteps+1.5, 1, 1<<errorBits-1))
		if b.observationUnit == 0 {
			residualCode, errorCode = 0, 1
		} else if residual < 0 {
			residualCode = -residualCode
		}
		*cell = uint16(residualCode<<errorBits | errorCode)
	}
	b.openCell, b.openPointCount, b.meanResidual, b.meanError = b.openCell+1, 0, 0, 0
}

// getObservation returns what a closed cell recorded.
func (b *block) getObservation(index int) (residual, forecastError float64, ok bool) {
	cell, unit := int16(b.cells[index]), b.observationUnit.Get()
	residualCode, errorCode := float64(cell>>errorBits), float64(cell&(1<<errorBits-1))
	residual = math.Copysign(compress.Exp2(math.Abs(residualCode)/residualSteps)-1, residualCode) * unit
	return residual, (compress.Exp2((errorCode-1)/errorSteps) - 1) * unit, errorCode > 0
}
