// Package writeback sends bands, scores and alert state to Prometheus by remote write.
package writeback

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/prometheus/model/value"

	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/transport/promlabels"
)

const (
	// shardCount is how many requests go to one destination at once. A series always uses the same shard.
	shardCount = 4
	// flushTimeout is how long shutdown waits for what is queued.
	flushTimeout = 5 * time.Second
	// maxHeadAge is the age past which Prometheus may refuse a sample, and with it the whole request.
	maxHeadAge = time.Hour
)

// staleMarker is the NaN that ends a series in Prometheus at once, instead of after 5 minutes.
var staleMarker = math.Float64frombits(value.StaleNaN)

// Config selects the results and their destinations.
type Config struct {
	// URLs each get every result, through a queue of their own.
	URLs   []*url.URL
	Header http.Header
	// Match selects the series whose results are written. Its zero value selects all.
	Match   rules.Matcher
	Mapping *promlabels.Mapping
	// MappingFor, unless nil, returns the mapping of a metric whose keys were not made by Mapping, or nil.
	MappingFor func(metric string) *promlabels.Mapping
	// GetRules, unless nil, returns the rules whose WriteBack selects each series' outputs.
	GetRules func() *rules.Set
	// QueueBytes bounds the memory of each URL's queue.
	QueueBytes int
}

// Writer queues results as the engine gives them, and sends them while Run runs.
type Writer struct {
	config       Config
	destinations []*destination
}

// result is one point's values, in the order of promlabels.OutputNames. One that is not written is NaN, other than staleMarker.
type result struct {
	key     series.Key
	mapping *promlabels.Mapping
	timeMs  int64
	values  [len(promlabels.OutputNames)]float64
	isOld   bool
}

// New returns a writer, which exports its metrics to the registry.
func New(config Config, registry prometheus.Registerer) *Writer {
	w := &Writer{config: config}
	metrics := newMetrics(registry)
	for _, target := range config.URLs {
		w.destinations = append(w.destinations, newDestination(target, &config, metrics))
	}
	return w
}

// Enqueue is an engine.Hooks.AfterWrite. It never blocks: results that do not fit in a queue are dropped and counted.
func (w *Writer) Enqueue(outcome *engine.Outcome) {
	var shards [shardCount][]result
	for i := range outcome.Points {
		point := &outcome.Points[i]
		r, isWritten := w.newResult(point, &outcome.Verdicts[i])
		if !isWritten {
			continue
		}
		r.isOld = point.TimeMs < outcome.ArrivalMs-maxHeadAge.Milliseconds()
		shard := &shards[point.Key.Hash()%shardCount]
		if *shard == nil {
			*shard = make([]result, 0, len(outcome.Points)/(shardCount-1)+1)
		}
		*shard = append(*shard, r)
	}
	for _, d := range w.destinations {
		for i, results := range shards {
			if len(results) > 0 {
				d.enqueue(i, results)
			}
		}
	}
}

// newResult returns the selected outputs of a point, or stale markers for them if its series has ended.
func (w *Writer) newResult(point *series.Point, v *series.Verdict) (r result, isWritten bool) {
	hasEnded := v.Reason == engine.ReasonEnded
	if !v.Status.IsAccepted() && !hasEnded || !w.config.Match.Matches(point.Key) {
		return r, false
	}
	outputs := series.AllOutputs
	if w.config.GetRules != nil {
		if outputs = w.config.GetRules().GetRule(point.Key).WriteBack; outputs == 0 {
			return r, false
		}
	}
	r = result{key: point.Key.Clone(), mapping: w.config.Mapping, timeMs: point.TimeMs}
	if w.config.MappingFor != nil {
		r.mapping = cmp.Or(w.config.MappingFor(point.Key.Metric), r.mapping)
	}
	var alert float64
	if v.Alert {
		alert = 1
	}
	r.values = [...]float64{v.Observed, v.Expected, v.Lower, v.Upper, v.Score, alert}
	for i := range r.values {
		if outputs&(1<<i) == 0 {
			r.values[i] = math.NaN()
		} else if hasEnded {
			r.values[i] = staleMarker
		}
	}
	return r, true
}

// Run sends until ctx ends, and then until the queues are empty or flushTimeout has passed.
func (w *Writer) Run(ctx context.Context) {
	sendCtx, cancelSending := context.WithCancel(context.WithoutCancel(ctx))
	defer cancelSending()
	var senders sync.WaitGroup
	for _, d := range w.destinations {
		for _, q := range d.queues {
			senders.Go(func() { d.drainQueue(sendCtx, q) })
		}
	}
	<-ctx.Done()
	for _, d := range w.destinations {
		for _, q := range d.queues {
			q.close()
		}
	}
	defer time.AfterFunc(flushTimeout, cancelSending).Stop()
	senders.Wait()
}
