package cli

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/anomalyd/anomalyd/internal/cli/report"
	"github.com/anomalyd/anomalyd/internal/cli/seriesfile"
	"github.com/anomalyd/anomalyd/internal/units"
)

// orderFlags are those of the commands that replay rows one at a time.
type orderFlags struct {
	Order string `group:"Input" enum:"auto,time,input" default:"auto" placeholder:"auto|time|input" help:"Replay rows sorted by time, or as they come. The default sorts an input that is unordered."`
}

func (f *orderFlags) getOrder() seriesfile.Order {
	if f.Order == "auto" {
		return seriesfile.OrderAuto
	}
	return seriesfile.Order(f.Order)
}

// inputFlags say how a file is read.
type inputFlags struct {
	Resource     string   `placeholder:"NAME" help:"The resource, where the input names none."`
	Metric       string   `placeholder:"NAME" help:"The metric, where the input names none (default: the column's name)."`
	Timezone     string   `placeholder:"ZONE" help:"IANA zone of times that name none, and of the seasons in detect (default: UTC)."`
	DateOrder    string   `enum:",dmy,mdy" default:"" placeholder:"dmy|mdy" help:"How to read 01/02/2026, if no other date shows it."`
	Decimal      string   `enum:",point,comma" default:"" placeholder:"point|comma" help:"The decimal mark in 1,234, if no other number shows it."`
	TimeColumn   string   `placeholder:"NAME" help:"The column of times."`
	ValueColumn  []string `placeholder:"NAME" sep:"none" help:"A column of values. Can be repeated."`
	LabelColumn  []string `placeholder:"NAME" sep:"none" help:"A column that identifies a series. Can be repeated."`
	IgnoreColumn []string `placeholder:"NAME" sep:"none" help:"A column to leave out. Can be repeated."`

	promKeyFlags
	ExternalLabel map[string]string `group:"Prometheus" placeholder:"NAME=VALUE" help:"A label that remote write adds to Prometheus's series (default: those of --prometheus)."`
}

func (f *inputFlags) zone() (*time.Location, error) {
	if f.Timezone == "" {
		return time.UTC, nil
	}
	zone, err := units.ParseZone(f.Timezone)
	if err != nil {
		return nil, usagef("--timezone: %w", err)
	}
	return zone, nil
}

func (f *inputFlags) options(streams *console) (seriesfile.Options, error) {
	zone, zoneErr := f.zone()
	mapping, mappingErr := f.buildMapping()
	var printedNotes sync.Map
	return seriesfile.Options{
		Resource: f.Resource, Metric: f.Metric, Zone: zone,
		DateOrder: seriesfile.DateOrder(f.DateOrder), Decimal: seriesfile.DecimalMark(f.Decimal),
		TimeColumn: f.TimeColumn, ValueColumns: f.ValueColumn, LabelColumns: f.LabelColumn, IgnoreColumns: f.IgnoreColumn,
		Mapping: mapping, ExternalLabels: f.ExternalLabel,
		Note: func(note string) {
			if _, isRepeat := printedNotes.LoadOrStore(note, true); !isRepeat {
				fmt.Fprintln(streams.err, "anomalyd:", report.EscapeText(note))
			}
		},
	}, errors.Join(zoneErr, mappingErr)
}
