package report

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"time"

	anomalydv1 "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/cli/client"
	"github.com/anomalyd/anomalyd/internal/cli/replay"
	"github.com/anomalyd/anomalyd/internal/incident"
	"github.com/anomalyd/anomalyd/internal/series"
)

// episodeReport collects the episodes of results, which are in order of time for each series only.
type episodeReport struct {
	out io.Writer
	// format returns the report's text. endMs is the time of the input's latest point.
	format func(timeline *incident.Timeline, endMs int64) []byte

	tracks []episodeTrack // by series index
	endMs  int64
}

type episodeTrack struct {
	cursor incident.Cursor
	parts  []incident.Episode
}

func (r *episodeReport) Add(results []replay.Result) error {
	for i := range results {
		result := &results[i]
		if result.Series.Index == len(r.tracks) {
			r.tracks = append(r.tracks, episodeTrack{})
		}
		track := &r.tracks[result.Series.Index]
		point := series.Point{Key: result.Series.Key, TimeMs: result.TimeMs, Maintenance: result.Maintenance}
		// A file is read as if each point arrived at its own time.
		track.parts = track.cursor.Advance(track.parts, &point, result.Series.Rule, &result.Verdict, result.TimeMs)
		if result.Status.IsAccepted() {
			r.endMs = max(r.endMs, result.TimeMs)
		}
	}
	return nil
}

func (r *episodeReport) Close() error {
	var parts []incident.Episode
	for i := range r.tracks {
		parts = append(parts, r.tracks[i].parts...)
	}
	var timeline incident.Timeline
	timeline.Add(parts)
	_, err := r.out.Write(r.format(&timeline, r.endMs))
	return err
}

// NewIncidentReport returns a report with a CSV row for each incident. The end of one that is still open is empty.
func NewIncidentReport(out io.Writer) Report {
	return &episodeReport{out: out, format: func(timeline *incident.Timeline, endMs int64) []byte {
		text := []byte("start,opened,end,alert_count,resource_count,suspect\n")
		for _, in := range timeline.FindAllIncidents() {
			summary := in.Summarize()
			text = append(appendSeconds(text, summary.StartMs), ',')
			text = append(appendSeconds(text, summary.OpenedMs), ',')
			if !summary.IsOpen(endMs, endMs) {
				text = appendSeconds(text, summary.EndMs)
			}
			text = fmt.Appendf(text, ",%d,%d,%s\n", summary.AlertCount, summary.ResourceCount, csvText(in.RankSuspects()[0].Evidence.Key.Resource))
		}
		return text
	}}
}

// NewSuspectReport returns a report with a CSV row for each suspect, for the time from fromMs to the end of the input.
func NewSuspectReport(out io.Writer, fromMs int64) Report {
	return &episodeReport{out: out, format: func(timeline *incident.Timeline, endMs int64) []byte {
		text := []byte("rank,resource,score,metric\n")
		for i, suspect := range incident.RankSuspects(timeline.FindEpisodes(fromMs, endMs), fromMs) {
			key := suspect.Evidence.Key
			text = fmt.Appendf(text, "%d,%s,%.6g,%s\n", i+1, csvText(key.Resource), suspect.Score, csvText(key.Metric))
		}
		return text
	}}
}

// PrintIncidents prints a table of a service's incidents, or the sentence emptyText.
func PrintIncidents(out io.Writer, incidents []*anomalydv1.Incident, emptyText string, now time.Time) error {
	return printTable(out, incidents, emptyText, []string{"ID", "STARTED", "FOR", "STATE", "ALERTS", "RESOURCES", "SUSPECT", "METRIC"},
		func(in *anomalydv1.Incident) []string {
			state, end, suspect := "open", now, &anomalydv1.Suspect{}
			if in.EndMs != nil {
				state, end = "ended", time.UnixMilli(*in.EndMs)
			}
			if len(in.Suspects) > 0 {
				suspect = in.Suspects[0]
			}
			return []string{in.Id, FormatTime(in.StartMs, now.Location()), formatAge(in.StartMs, end), state,
				strconv.Itoa(int(in.AlertCount)), strconv.Itoa(int(in.ResourceCount)), suspect.Resource, name(suspect.Metric, suspect.Labels)}
		})
}

// PrintSuspects prints a table of suspects with their evidence.
func PrintSuspects(out io.Writer, suspects []*anomalydv1.Suspect) error {
	return printTable(out, suspects, "There are no suspects.", []string{"SCORE", "ONSET", "PEAK", "EXPECTED", "RESOURCE", "METRIC"},
		func(s *anomalydv1.Suspect) []string {
			peak := cmp.Or(s.Peak, &anomalydv1.Alert_Reading{})
			return []string{strconv.FormatFloat(s.Score, 'f', 2, 64), FormatTime(s.OnsetMs, time.Local),
				FormatNumber(client.ToNumber(peak.Observed)), FormatNumber(client.ToNumber(peak.Expected)), s.Resource, name(s.Metric, s.Labels)}
		})
}
