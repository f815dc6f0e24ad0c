package cli

import (
	"bufio"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
)

type stateCmd struct {
	Show   stateShowCmd   `cmd:"" help:"Print what was learned of a resource's series, as JSON."`
	Export stateExportCmd `cmd:"" help:"Write all state to a file."`
	Import stateImportCmd `cmd:"" help:"Read an export into a store."`
}

func (*stateCmd) Help() string {
	return `These work on the store itself. Redis may be in use meanwhile; a data directory may not.

Examples:

	anomalyd state show web-1 --redis-url redis://localhost:6379
	anomalyd state export --redis-url redis://localhost:6379 backup.jsonl
	anomalyd state export --data-dir anomalyd-data | anomalyd state import --redis-url redis://localhost:6379`
}

type stateShowCmd struct {
	Resource string `arg:"" help:"The resource."`
	Query    string `placeholder:"WORDS" help:"Only series whose metric and labels contain these words."`
	storeFlags
}

func (c *stateShowCmd) Run(ctx context.Context, streams *console) error {
	store, err := c.openExisting()
	if err != nil {
		return err
	}
	defer store.Close()
	// Whatever is still stored is shown, since the service's --state-ttl is not known here.
	reader := engine.New(store, seriesstore.Limits{TTL: math.MaxInt64}, rules.NewDefaultSet(), prometheus.NewRegistry())
	type shownSeries struct {
		Metric        string            `json:"metric"`
		Labels        map[string]string `json:"labels"`
		ID            string            `json:"id"`
		FormatVersion int               `json:"formatVersion"`
		Arrived       time.Time         `json:"arrived"`
		Model         any               `json:"model"`
	}
	var shown []shownSeries
	for page, more := (engine.Page{}), true; more; more = page.Token != "" {
		var snapshots []engine.Snapshot
		if snapshots, page.Token, err = reader.ListSeries(ctx, engine.Search{Resource: c.Resource, Query: c.Query}, page); err != nil {
			return err
		}
		for _, s := range snapshots {
			model, err := reader.Describe(ctx, s.Key)
			if err != nil {
				return err
			}
			shown = append(shown, shownSeries{s.Key.Metric, s.Key.Labels.Map(), engine.FormatID(s.Key), seriesstore.FormatVersion, time.UnixMilli(s.ArrivedMs).UTC(), model})
		}
	}
	if shown == nil {
		return fmt.Errorf("the store has no such series of the resource %q", c.Resource)
	}
	encoder := jsontext.NewEncoder(streams.out, jsontext.WithIndent("  "))
	return json.MarshalEncode(encoder, map[string]any{"resource": c.Resource, "series": shown}, json.Deterministic(true))
}

type stateExportCmd struct {
	File string `arg:"" default:"-" help:"The file to write, or - for standard output."`
	storeFlags
}

func (c *stateExportCmd) Run(ctx context.Context, streams *console) (err error) {
	store, err := c.openExisting()
	if err != nil {
		return err
	}
	defer store.Close()
	out := streams.out
	if c.File != "-" {
		// An export that fails must not replace the previous one.
		file, createErr := os.OpenFile(c.File+".partial", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if createErr != nil {
			return createErr
		}
		defer func() {
			if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
				err = os.Rename(file.Name(), c.File)
			}
		}()
		out = file
	}
	buffered := bufio.NewWriter(out)
	transfer, err := seriesstore.Export(ctx, store, buffered)
	if err = errors.Join(err, buffered.Flush()); err == nil {
		fmt.Fprintf(streams.err, "exported %d series in %d keys\n", transfer.Series, transfer.Keys)
	}
	return err
}

type stateImportCmd struct {
	File      string `arg:"" default:"-" help:"The file to read, or - for standard input."`
	Overwrite bool   `help:"Replace series that the store already has. By default they are kept."`
	storeFlags
}

func (c *stateImportCmd) Run(ctx context.Context, streams *console) (err error) {
	in := streams.in
	if c.File == "-" && isTerminal(in) {
		return usagef("name the export to read, or pipe it in")
	}
	if c.File != "-" {
		file, err := os.Open(c.File)
		if err != nil {
			return err
		}
		defer file.Close()
		in = file
	}
	store, err := c.open()
	if err != nil {
		return err
	}
	transfer, err := seriesstore.Import(ctx, in, store, c.Overwrite)
	if err = errors.Join(err, store.Close()); err != nil {
		return err
	}
	fmt.Fprintf(streams.err, "imported %d series in %d keys\n", transfer.Series, transfer.Keys)
	if transfer.Kept > 0 {
		fmt.Fprintf(streams.err, "kept the store's own state for %d more; --overwrite replaces it\n", transfer.Kept)
	}
	return nil
}
