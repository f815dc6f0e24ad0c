package history

import "encoding/binary"

// A closed slot's detail is a record of 4-bit symbols, low half of each byte first. Symbols up to
// maxLevel are values, which divide the slot's range evenly.
const (
	maxLevel = 9

	bridgeSymbol = 10
	gapSymbol    = 11
	// The toggles apply to the following sub-slots. All start as off.
	anomalyToggle = 12
	alertToggle   = 13
	pairedSymbol  = 14 // from here on, a sub-slot has a low and a high value
	coarseSymbol  = 15 // first in a record of coarseSubSlots

	// constantRecord is the whole record of a slot with one value, a point in each minute and no flags.
	constantRecord = coarseSymbol<<4 | coarseSymbol

	// maxRecordBytes allows two toggles and two values for each sub-slot, pairedSymbol and the length.
	maxRecordBytes = 2*maxSubSlots + 1
	// maxDetailRecords covers the hour view, together with the open slot.
	maxDetailRecords = 6
	maxDetailsBytes  = maxDetailRecords * maxRecordBytes
)

// symbolWriter packs the symbols of one record.
type symbolWriter struct {
	bytes [maxRecordBytes]byte
	count uint
}

func (w *symbolWriter) writeSymbol(symbol byte) {
	w.bytes[w.count/2] |= symbol << (w.count % 2 * 4)
	w.count++
}

// appendRecord appends the record of d. That of a slot with no detail has only gaps.
func (d *detail) appendRecord(dst []byte) []byte {
	if d.count == maxSubSlots && d.low == [maxSubSlots]byte{} && (!d.paired || d.high == d.low) {
		return append(dst, constantRecord)
	}
	var (
		w            symbolWriter
		currentFlags byte
		paired       bool
	)
	capacity := maxSubSlots
	if d.coarse || d.count == 0 {
		capacity = coarseSubSlots
		w.writeSymbol(coarseSymbol)
	}
	for i := range capacity {
		low, high := d.getCodes(i)
		if i >= int(d.count) || low == gapCode {
			w.writeSymbol(gapSymbol)
			continue
		}
		if low == bridgeCode {
			w.writeSymbol(bridgeSymbol)
			continue
		}
		if (d.low[i]^currentFlags)&anomalyFlag != 0 {
			w.writeSymbol(anomalyToggle)
		}
		if (d.low[i]^currentFlags)&alertFlag != 0 {
			w.writeSymbol(alertToggle)
		}
		currentFlags = d.low[i]
		lowLevel, highLevel := convertCodeToLevel(low), convertCodeToLevel(high)
		if !paired && lowLevel != highLevel {
			paired = true
			w.writeSymbol(pairedSymbol)
		}
		if w.writeSymbol(lowLevel); paired {
			w.writeSymbol(highLevel)
		}
	}
	return append(dst, w.bytes[:(w.count+1)/2]...)
}

func convertCodeToLevel(code byte) byte {
	return byte((uint(code)*maxLevel + maxCode/2) / maxCode)
}

func convertLevelToCode(level byte) byte {
	return byte((uint(min(level, maxLevel))*maxCode + maxLevel/2) / maxLevel)
}

// getSymbol returns the symbol at an index, or gapSymbol past the end.
func getSymbol(records []byte, index uint) byte {
	if index/2 >= uint(len(records)) {
		return gapSymbol
	}
	return records[index/2] >> (index % 2 * 4) & 15
}

// getRecordSize returns the length in bytes of the first of the records. Any bytes are a valid record.
func getRecordSize(records []byte) int {
	if records[0] == constantRecord {
		return 1
	}
	// Most records have no toggle: no symbol has both of its high bits set.
	const plainBytes = maxSubSlots / 2
	if len(records) >= plainBytes {
		if symbols := uint64(binary.LittleEndian.Uint32(records))<<8 | uint64(records[4]); symbols&(symbols<<1)&0x8888888888 == 0 {
			return plainBytes
		}
	}
	index, valueSymbols, remaining := uint(0), uint(1), maxSubSlots
	if getSymbol(records, 0) == coarseSymbol {
		remaining = coarseSubSlots
	}
	for remaining > 0 {
		symbol := getSymbol(records, index)
		if symbol <= maxLevel {
			index, remaining = index+valueSymbols, remaining-1
			continue
		}
		if index++; symbol <= gapSymbol {
			remaining--
		} else if symbol == pairedSymbol {
			valueSymbols = 2
		}
	}
	return min(int(index+1)/2, len(records))
}

func countRecords(records []byte) (count int) {
	for ; len(records) > 0; count++ {
		records = records[getRecordSize(records):]
	}
	return count
}

// keepLastRecords moves the last records to the start of the slice: at most count, in at most maxDetailsBytes.
func keepLastRecords(records []byte, count int) []byte {
	rest := records
	for excess := countRecords(records) - count; excess > 0 || len(rest) > maxDetailsBytes; excess-- {
		rest = rest[getRecordSize(rest):]
	}
	return records[:copy(records, rest)]
}

func decodeRecord(record []byte) detail {
	if record[0] == constantRecord {
		return detail{count: maxSubSlots}
	}
	d := detail{coarse: getSymbol(record, 0) == coarseSymbol, paired: true}
	currentFlags, paired := byte(0), false
	for index := uint(0); int(d.count) < d.getCapacity(); index++ {
		switch symbol := getSymbol(record, index); symbol {
		case coarseSymbol:
		case pairedSymbol:
			paired = true
		case anomalyToggle:
			currentFlags ^= anomalyFlag
		case alertToggle:
			currentFlags ^= alertFlag
		case bridgeSymbol, gapSymbol:
			d.low[d.count] = symbol - bridgeSymbol + bridgeCode
			d.count++
		default:
			d.low[d.count] = convertLevelToCode(symbol) | currentFlags
			if paired {
				index++
			}
			d.high[d.count] = convertLevelToCode(getSymbol(record, index))
			d.count++
		}
	}
	return d
}
