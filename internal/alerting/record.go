package alerting

import (
	"encoding/binary"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/envelope"
)

// recordVersion is the version of this layout, in which a string follows its length as a varint:
//
//	envelope | resource | metric and labels | recordHeader | for each alert: reason, ending, delivery, AlertData
const recordVersion = 1

// maxRecordAlerts bounds a record when a replay opens thousands of alerts in one series. The excess is archived early.
const maxRecordAlerts = 1000

// record is a series with some of its alerts: the firing and recently resolved ones in Tracker.records,
// those that one write changed in an event, one in Tracker.history, and none in Tracker.watches.
type record struct {
	key series.Key
	recordHeader
	alerts []Alert // oldest first
}

// recordHeader is the fixed-size part of a record. Its field order is part of the stored format.
type recordHeader struct {
	// ArrivalMs and IsDeleted describe an event's write.
	ArrivalMs int64
	IsDeleted bool
	// UnreadableMs is when the series was first found in a newer format.
	UnreadableMs int64
	// OverflowMs is when the record last exceeded maxRecordAlerts.
	OverflowMs int64
	Kind       series.Kind
}

func (r *record) encode() []byte {
	data, bodyOffset := envelope.Begin(make([]byte, 0, 384), recordVersion)
	data = protowire.AppendBytes(protowire.AppendString(data, r.key.Resource), r.key.AppendName(nil))
	data, _ = binary.Append(data, binary.LittleEndian, &r.recordHeader) // fails only for a type with no fixed size
	for i := range r.alerts {
		alert := &r.alerts[i]
		for _, text := range []string{string(alert.Reason), string(alert.Ending), string(alert.Delivery)} {
			data = protowire.AppendString(data, text)
		}
		data, _ = binary.Append(data, binary.LittleEndian, &alert.AlertData)
	}
	return envelope.End(data, bodyOffset)
}

func decodeRecord(data []byte) (r record, err error) {
	body, err := envelope.Open(data, recordVersion)
	if err != nil {
		return r, err
	}
	d := decoder{rest: body}
	r.key = d.readKey()
	for d.readFixed(&r.recordHeader); len(d.rest) > 0; {
		alert := Alert{Reason: series.Reason(d.readString()), Ending: Ending(d.readString()), Delivery: Delivery(d.readString())}
		d.readFixed(&alert.AlertData)
		r.alerts = append(r.alerts, alert)
	}
	if d.hasFailed || r.Kind > series.KindMean {
		return record{}, envelope.ErrCorrupt
	}
	return r, nil
}

// decoder consumes rest. After a failure, rest is empty.
type decoder struct {
	rest      []byte
	hasFailed bool
}

func (d *decoder) advance(size int, ok bool) {
	if ok {
		d.rest = d.rest[size:]
	} else {
		*d = decoder{hasFailed: true}
	}
}

func (d *decoder) readString() string {
	text, size := protowire.ConsumeString(d.rest)
	d.advance(size, size >= 0)
	return text
}

func (d *decoder) readKey() series.Key {
	key, err := series.ParseName(d.readString(), d.readString())
	d.advance(0, err == nil)
	return key
}

func (d *decoder) readFixed(target any) {
	size, err := binary.Decode(d.rest, binary.LittleEndian, target)
	d.advance(size, err == nil)
}

// findFiring returns the firing alert of one type, or nil.
func (r *record) findFiring(isSilence bool) *Alert {
	for i := range slices.Backward(r.alerts) {
		if alert := &r.alerts[i]; alert.IsFiring() && alert.IsSilence() == isSilence {
			return alert
		}
	}
	return nil
}

func (r *record) isFiring() bool {
	return r.findFiring(false) != nil || r.findFiring(true) != nil
}

// findCurrent returns the firing alert of one type, else the last resolved one, else nil.
func (r *record) findCurrent(isSilence bool) *Alert {
	current := r.findFiring(isSilence)
	for i := len(r.alerts) - 1; current == nil && i >= 0; i-- {
		if r.alerts[i].IsSilence() == isSilence {
			current = &r.alerts[i]
		}
	}
	return current
}
