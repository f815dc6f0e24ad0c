package otlp

import (
	"encoding/base64"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	"google.golang.org/protobuf/proto"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/transport/ingest"
)

// Field numbers of opentelemetry.proto.common.v1.
const (
	attributeKey, attributeValue                  = 1, 2
	valueString, valueBool, valueInt, valueDouble = 1, 2, 3, 4
	valueArray, valueMap, valueBytes              = 5, 6, 7
)

// descriptivePrefixes are the resource attributes, by prefix, that describe a sender but do not identify it.
// They are long or change with every release, so as labels they would cost memory and restart learning.
var descriptivePrefixes = []string{
	"container.command", "container.id", "container.image.",
	"host.arch", "host.cpu.", "host.image.", "host.ip", "host.mac", "host.type",
	"k8s.container.restart_count", "k8s.pod.ip", "k8s.pod.start_time", "k8s.pod.uid", "k8s.replicaset.uid",
	"os.", "process.command", "process.executable.path", "process.parent_pid", "process.runtime.",
	"service.version", "telemetry.",
}

// origin is what the points of one resource or scope share.
type origin struct {
	resource string
	labels   []series.Label // in order of name
	// source hashes what is in neither, so that senders which differ only there are never mixed.
	source uint32
}

func (o *origin) hashIntoSource(name, value string) {
	o.source += uint32((xxhash.Sum64String(name) | 1) * xxhash.Sum64String(value) >> 32)
}

// readResource sorts a resource's attributes into its labels and its source.
func (d *decoder) readResource(message []byte) {
	o := &d.resource
	for f := d.Fields(message); f.Next(); {
		if f.FieldNum != resourceAttribute {
			continue
		}
		label := d.readAttribute(f.Message())
		hasPrefix := func(prefix string) bool { return strings.HasPrefix(label.Name, prefix) }
		if slices.ContainsFunc(descriptivePrefixes, hasPrefix) && !slices.Contains(d.resourceAttributes, label.Name) {
			o.hashIntoSource(label.Name, label.Value)
		} else {
			o.labels = ingest.AppendLabel(o.labels, label)
		}
	}
}

// nameResource takes the resource's name out of its labels.
func (d *decoder) nameResource() {
	o := &d.resource
	sortLabels(o.labels)
	for _, name := range d.resourceAttributes {
		if i := slices.IndexFunc(o.labels, func(l series.Label) bool { return l.Name == name }); i >= 0 {
			o.resource = o.labels[i].Value
			o.labels = slices.Delete(o.labels, i, i+1)
			o.hashIntoSource("", name)
			return
		}
	}
	o.resource = d.sender
}

func sortLabels(labels []series.Label) {
	slices.SortFunc(labels, func(a, b series.Label) int { return strings.Compare(a.Name, b.Name) })
}

// mergeLabels makes o the outer origin with further labels, which win over the outer ones.
// It sorts own, and reports whether decoding continues.
func (d *decoder) mergeLabels(o, outer *origin, ownLabels []series.Label) bool {
	if !d.ReserveLabels(outer.labels) || !d.ReserveLabels(ownLabels) {
		return false
	}
	sortLabels(ownLabels)
	o.resource, o.source = outer.resource, outer.source
	merged := o.labels[:0]
	for _, label := range outer.labels {
		for len(ownLabels) > 0 && ownLabels[0].Name < label.Name {
			merged, ownLabels = append(merged, ownLabels[0]), ownLabels[1:]
		}
		if len(ownLabels) > 0 && ownLabels[0].Name == label.Name {
			o.hashIntoSource(label.Name, label.Value)
		} else {
			merged = append(merged, label)
		}
	}
	merged = append(merged, ownLabels...)
	o.labels = merged
	return true
}

// readAttribute reads a KeyValue, with its value as text.
func (d *decoder) readAttribute(message []byte) (label series.Label) {
	for f := d.Fields(message); f.Next(); {
		switch f.FieldNum {
		case attributeKey:
			label.Name = f.Text()
		case attributeValue:
			label.Value = d.readValueText(f.Message())
		}
	}
	return label
}

func (d *decoder) readValueText(message []byte) (text string) {
	for f := d.Fields(message); f.Next(); {
		start := len(d.Arena)
		switch f.FieldNum {
		case valueString:
			return f.Text()
		case valueBool:
			return strconv.FormatBool(f.Varint() != 0)
		case valueInt:
			d.Arena = strconv.AppendInt(d.Arena, int64(f.Varint()), 10)
		case valueDouble:
			d.Arena = strconv.AppendFloat(d.Arena, f.Float(), 'g', -1, 64)
		case valueBytes:
			d.Arena = base64.StdEncoding.AppendEncode(d.Arena, f.Message())
		case valueArray, valueMap:
			return d.formatNestedValue(message)
		default:
			continue
		}
		return d.ArenaSince(start)
	}
	return ""
}

// labelJSONOptions fix the text of nested values. It is part of stored keys, so it must never change.
var labelJSONOptions = json.JoinOptions(json.Deterministic(true), jsontext.EscapeForHTML(true), jsontext.EscapeForJS(true))

// formatNestedValue gives an array or a map as JSON. Those are rare enough for the generated types.
func (d *decoder) formatNestedValue(message []byte) string {
	if len(message) > series.MaxLabelsBytes {
		return strconv.Quote(string(message[:series.MaxLabelsBytes])) // too long for a label in any form
	}
	var value commonpb.AnyValue
	if err := proto.Unmarshal(message, &value); err != nil {
		d.Fail(fmt.Errorf("%w: an attribute is not valid protobuf: %w", ingest.ErrMalformed, err))
	}
	text, _ := json.Marshal(toNativeValue(&value), labelJSONOptions) // toNativeValue returns only what JSON can represent
	return string(text)
}

func toNativeValue(value *commonpb.AnyValue) any {
	switch v := value.GetValue().(type) {
	case *commonpb.AnyValue_StringValue:
		return v.StringValue
	case *commonpb.AnyValue_BoolValue:
		return v.BoolValue
	case *commonpb.AnyValue_IntValue:
		return v.IntValue
	case *commonpb.AnyValue_BytesValue:
		return v.BytesValue
	case *commonpb.AnyValue_DoubleValue:
		if math.IsNaN(v.DoubleValue) || math.IsInf(v.DoubleValue, 0) {
			return fmt.Sprint(v.DoubleValue)
		}
		return v.DoubleValue
	case *commonpb.AnyValue_ArrayValue:
		items := []any{}
		for _, item := range v.ArrayValue.GetValues() {
			items = append(items, toNativeValue(item))
		}
		return items
	case *commonpb.AnyValue_KvlistValue:
		items := map[string]any{}
		for _, item := range v.KvlistValue.GetValues() {
			items[item.GetKey()] = toNativeValue(item.GetValue())
		}
		return items
	}
	return nil
}
