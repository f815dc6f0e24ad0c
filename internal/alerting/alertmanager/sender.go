// Package alertmanager delivers sets of alerts to every instance of an Alertmanager cluster.
package alertmanager

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/common/model"
	"golang.org/x/time/rate"

	"github.com/anomalyd/anomalyd/internal/alerting"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/units"
)

// These are Prometheus's intervals, with faster retries.
const (
	resendInterval = time.Minute
	// alertTTL is how long Alertmanager keeps an alert firing unless it is resent.
	alertTTL       = 4 * time.Minute
	requestTimeout = 10 * time.Second
	retryInterval  = 2 * time.Second
)

// seriesSource is the source of the alerts of SetNotifications.
const seriesSource = ""

// Config holds the dependencies and settings of a Sender.
type Config struct {
	// URLs come from ParseURL, one for each instance.
	URLs []*url.URL
	// ReadHeaders, unless nil, returns the headers of the next request.
	ReadHeaders func() (http.Header, error)
	// ExternalURL is the address of the web page, with no final slash.
	ExternalURL string
	Client      *http.Client
	// Store shares the instances' Status between pods.
	Store    kv.Store
	Registry prometheus.Registerer
}

// Sender implements alerting.Notifier. Each instance has its own goroutine, so a slow one delays no other.
type Sender struct {
	Config
	instances []*instance

	mutex    sync.Mutex
	sets     map[string]*alertSet // by source; replaced, never modified
	version  uint64               // of sets
	receipts []alerting.Receipt
}

// alertSet is the alerts of one source. Once leaderCtx has ended, another pod may have newer ones.
type alertSet struct {
	entries   []entry
	leaderCtx context.Context
}

// entry has either notification or alert.
type entry struct {
	identity
	revision
	notification *alerting.Notification
	alert        *Alert
}

// identity corresponds to an alert's labels.
type identity struct {
	hash      uint64
	isSilence bool
}

// revision is the part of an alert whose change is sent without waiting for resendInterval.
type revision struct {
	openedMs, sinceMs int64
	isResolved        bool
	alertLabels       series.Labels
	annotationsHash   uint64
}

// ParseURL reads an instance's address, with or without the API's path. Its errors never quote it.
func ParseURL(text string) (*url.URL, error) {
	u, err := units.ParseURL(text)
	if err != nil {
		return nil, err
	}
	u.Path = strings.TrimSuffix(strings.TrimRight(u.Path, "/"), alertsPath) + alertsPath
	return u, nil
}

// New returns a sender that has no alerts.
func New(config Config) *Sender {
	s := &Sender{Config: config, sets: map[string]*alertSet{}}
	factory, labelNames := promauto.With(config.Registry), []string{"alertmanager"}
	newCounter := func(name, help string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labelNames)
	}
	sent := newCounter("anomalyd_alertmanager_sent_total", "Alerts that the instance accepted, resends included.")
	rejected := newCounter("anomalyd_alertmanager_rejected_total", "Alerts that the instance rejected individually.")
	failures := newCounter("anomalyd_alertmanager_failures_total", "Requests to the instance that failed.")
	queued := factory.NewGaugeVec(prometheus.GaugeOpts{Name: "anomalyd_alertmanager_queued", Help: "Alerts that are due to be sent to the instance."}, labelNames)
	for i, u := range config.URLs {
		name := u.Scheme + "://" + u.Host
		if slices.ContainsFunc(s.instances, func(other *instance) bool { return other.name == name }) {
			name = fmt.Sprintf("%s (%d)", name, i+1)
		}
		s.instances = append(s.instances, &instance{
			Sender: s, url: u, name: name, wake: make(chan struct{}, 1), deliveries: map[identity]delivery{},
			rejectionLog: rate.Sometimes{Interval: resendInterval},
			sent:         sent.WithLabelValues(name), rejected: rejected.WithLabelValues(name),
			failures: failures.WithLabelValues(name), queued: queued.WithLabelValues(name),
		})
	}
	return s
}

// Run sends until ctx ends.
func (s *Sender) Run(ctx context.Context) {
	var jobs sync.WaitGroup
	for _, instance := range s.instances {
		jobs.Go(func() { instance.run(ctx) })
	}
	jobs.Wait()
}

// SetNotifications implements alerting.Notifier.
func (s *Sender) SetNotifications(leaderCtx context.Context, notifications []alerting.Notification) {
	entries := make([]entry, len(notifications))
	for i := range notifications {
		n := &notifications[i]
		entries[i] = entry{
			identity: identity{n.Hash, n.Alert.IsSilence()}, notification: n,
			openedMs: n.Alert.OpenedMs, sinceMs: n.Alert.SinceMs, isResolved: n.EndedMs != 0, alertLabels: n.Rule.AlertLabels,
		}
	}
	s.replaceSet(seriesSource, &alertSet{entries, leaderCtx})
}

// SetAlerts replaces the alerts of source, which must not be empty. The sender resends them until the next call, and
// resolves none that is merely omitted. The caller must not modify alerts afterwards.
func (s *Sender) SetAlerts(source string, alerts []Alert) {
	entries := make([]entry, len(alerts))
	for i := range alerts {
		a := &alerts[i]
		entries[i] = entry{
			hash: model.LabelsToSignature(a.Labels), alert: a,
			sinceMs: a.StartsAt.UnixMilli(), isResolved: !a.EndsAt.IsZero(), annotationsHash: model.LabelsToSignature(a.Annotations),
		}
	}
	s.replaceSet(source, &alertSet{entries, context.Background()})
}

func (s *Sender) replaceSet(source string, set *alertSet) {
	s.mutex.Lock()
	s.sets = maps.Clone(s.sets)
	s.sets[source], s.version = set, s.version+1
	s.mutex.Unlock()
	for _, instance := range s.instances {
		select {
		case instance.wake <- struct{}{}:
		default:
		}
	}
}

func (s *Sender) getSets() (sets map[string]*alertSet, version uint64) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.sets, s.version
}

// TakeReceipts implements alerting.Notifier.
func (s *Sender) TakeReceipts() (receipts []alerting.Receipt) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	receipts, s.receipts = s.receipts, nil
	return receipts
}

func (s *Sender) addReceipt(n *alerting.Notification) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.receipts = append(s.receipts, alerting.Receipt{Key: *n.Key, IsSilence: n.Alert.IsSilence(), OpenedMs: n.Alert.OpenedMs, AcceptedMs: time.Now().UnixMilli()})
}
