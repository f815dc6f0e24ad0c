package main

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/anomalyd/anomalyd/internal/detect"
	"github.com/anomalyd/anomalyd/internal/series"
)

// labelledSeries is one file's series.
type labelledSeries struct {
	name    string
	timesMs []int64
	values  []float64
	labels  []bool
}

// readDirectory reads a directory's CSV files in the order of their names.
func readDirectory(directory string) ([]labelledSeries, error) {
	paths, err := filepath.Glob(filepath.Join(directory, "*.csv"))
	files := make([]labelledSeries, len(paths))
	for i, path := range paths {
		if err := files[i].read(path); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	return files, err
}

func (l *labelledSeries) read(path string) error {
	l.name = filepath.Base(path)
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	reader := csv.NewReader(file)
	reader.ReuseRecord = true
	if header, err := reader.Read(); err != nil || !slices.Equal(header, []string{"timestamp", "value", "label"}) {
		return errors.Join(errors.New("expected the header timestamp,value,label"), err)
	}
	for {
		row, err := reader.Read()
		if errors.Is(err, io.EOF) && len(l.values) > 0 {
			return nil
		}
		if err != nil {
			return err
		}
		seconds, timeErr := strconv.ParseFloat(row[0], 64)
		value, valueErr := strconv.ParseFloat(row[1], 64)
		label, labelErr := strconv.ParseBool(row[2])
		if err := errors.Join(timeErr, valueErr, labelErr); err != nil {
			return fmt.Errorf("row %d: %w", len(l.values)+1, err)
		}
		l.timesMs, l.values, l.labels = append(l.timesMs, int64(seconds*1000)), append(l.values, value), append(l.labels, label)
	}
}

// replay is the verdicts on a series, row by row.
type replay struct {
	*labelledSeries
	anomalies, alerts []bool
	priorities        []float64
}

// rowObserver may edit the state after a row.
type rowObserver func(state *detect.Series, r *replay, row int)

// replay evaluates the series under the default rule. After each row it calls afterRow, unless that is nil.
func (l *labelledSeries) replay(parameters *detect.Parameters, afterRow rowObserver) replay {
	count := len(l.values)
	r := replay{l, make([]bool, count), make([]bool, count), make([]float64, count)}
	state := detect.Series{Parameters: parameters}
	var v series.Verdict
	state.Reset()
	rule := series.DefaultRule()
	for i, timeMs := range l.timesMs {
		sample := series.Sample{TimeMs: timeMs, Value: l.values[i], Kind: series.KindGauge}
		if sample.Check(timeMs) != "" {
			continue
		}
		state.EvaluatePoint(&sample, &rule, &v)
		r.anomalies[i], r.alerts[i] = v.Anomaly, v.Alert
		if v.Priority > 0 {
			r.priorities[i] = v.Priority
		}
		if afterRow != nil {
			afterRow(&state, &r, i)
		}
	}
	return r
}
