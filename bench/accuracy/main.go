// Command accuracy replays labelled series through the detector and scores its verdicts.
//
// Its argument is a directory of CSV files with the columns timestamp (Unix seconds), value and label,
// or a directory of such directories. Every third file of each is reported apart, so that a change can be tuned on the others.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"text/tabwriter"

	"golang.org/x/sync/errgroup"

	"github.com/anomalyd/anomalyd/internal/detect"
)

func main() {
	flag.Parse()
	if err := run(os.Stdout, flag.Arg(0)); err != nil {
		fmt.Fprintln(os.Stderr, "accuracy:", err)
		os.Exit(1)
	}
}

// dataSet is the series of one directory.
type dataSet struct {
	name              string
	training, heldOut []labelledSeries
}

func readDataSets(root string) (sets []dataSet, err error) {
	if root == "" {
		return nil, errors.New("usage: accuracy DIR")
	}
	directories, err := filepath.Glob(filepath.Join(root, "*"))
	if err != nil {
		return nil, err
	}
	for _, directory := range append([]string{root}, directories...) {
		files, err := readDirectory(directory)
		if err != nil {
			return nil, err
		}
		set := dataSet{name: filepath.Base(directory)}
		for i, file := range files {
			if i%3 == 2 {
				set.heldOut = append(set.heldOut, file)
			} else {
				set.training = append(set.training, file)
			}
		}
		if len(files) > 0 {
			sets = append(sets, set)
		}
	}
	if len(sets) == 0 {
		return nil, fmt.Errorf("no CSV files in %s or its subdirectories", root)
	}
	return sets, nil
}

func run(out io.Writer, root string) error {
	sets, err := readDataSets(root)
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, set := range sets {
		reportDefaults(table, &set)
	}
	reportCrossValidation(table, sets)
	reportAblations(table, sets)
	return table.Flush()
}

// replayAll replays each series with the same parameters. newObserver may be nil.
func replayAll(files []labelledSeries, parameters detect.Parameters, newObserver func() rowObserver) []replay {
	replays := make([]replay, len(files))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range files {
		var observer rowObserver
		if newObserver != nil {
			observer = newObserver()
		}
		group.Go(func() error { replays[i] = files[i].replay(&parameters, observer); return nil })
	}
	_ = group.Wait() // no function returns an error
	return replays
}

var measures = []struct {
	name    string
	compute func([]replay) float64
}{
	{"event F1 of anomaly", computeMeanF1},
	{"event F1 of alert", computeMeanAlertF1},
	{"alert precision", func(r []replay) float64 { c := countAlerts(r); return divide(c.found, c.found+c.falseAlarms) }},
	{"alert recall", func(r []replay) float64 { c := countAlerts(r); return divide(c.found, c.events) }},
	{"false alerts per series-day", func(r []replay) float64 { c := countAlerts(r); return float64(c.falseAlarms) / c.days }},
	{"NAB standard", standard.best},
	{"NAB low false positives", lowFalsePositives.best},
	{"NAB low false negatives", lowFalseNegatives.best},
	{"NAB standard at 0.5", func(r []replay) float64 { return standard.at(r, 0.5) }},
}

func reportDefaults(out io.Writer, set *dataSet) {
	printRow := func(name string, compute func([]replay) float64, training, heldOut []replay) {
		fmt.Fprintf(out, "  %s\t%.3f\t%.3f\t%.3f\n", name, compute(training), compute(heldOut), compute(append(training[:len(training):len(training)], heldOut...)))
	}
	fmt.Fprintf(out, "%s\ttraining (%d)\theld out (%d)\tall\n", set.name, len(set.training), len(set.heldOut))
	parameters := detect.DefaultParameters()
	training, heldOut := replayAll(set.training, parameters, nil), replayAll(set.heldOut, parameters, nil)
	for _, measure := range measures {
		printRow(measure.name, measure.compute, training, heldOut)
	}
	printRow("event F1 of anomaly, with feedback", computeMeanF1,
		replayAll(set.training, parameters, newFeedbackObserver), replayAll(set.heldOut, parameters, newFeedbackObserver))
}
