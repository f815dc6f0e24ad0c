package alertmanager

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/anomalyd/anomalyd/internal/engine"
)

const (
	alertsPath = "/api/v2/alerts"
	// alertsPerRequest is Prometheus's batch size.
	alertsPerRequest = 256
	// maxListingBytes bounds the list of an instance's alerts: about 100,000 of them.
	maxListingBytes = 128 << 20
	// maxQuotedBytes is how much of a rejection's body is reported.
	maxQuotedBytes = 200
)

// errRejected marks a failure that one alert of the request may have caused.
var errRejected = errors.New("rejected")

// instance is one Alertmanager, and what it has been sent.
type instance struct {
	*Sender
	url  *url.URL
	name string // contains no secret
	wake chan struct{}

	deliveries            map[identity]delivery
	isFailing             bool
	requestedAt, listedAt time.Time
	rejectionLog          rate.Sometimes
	storedError           string
	statusStoredAt        time.Time

	sent, rejected, failures prometheus.Counter
	queued                   prometheus.Gauge
}

type delivery struct {
	revision
	sentAt time.Time
}

// dueEntry is an entry to send. sentAt is zero for a new revision.
type dueEntry struct {
	*entry
	set    *alertSet
	sentAt time.Time
}

func (e dueEntry) hasLostLease() bool { return e.set.leaderCtx.Err() != nil }

func (in *instance) run(ctx context.Context) {
	for ctx.Err() == nil {
		previousRequestAt := in.requestedAt
		wake, err := in.wake, in.sendDue(ctx)
		if err != nil && ctx.Err() == nil {
			if in.failures.Inc(); !in.isFailing {
				slog.Warn("Alertmanager is not accepting alerts; they are kept and resent", "alertmanager", in.name, "error", err)
			}
			wake, in.isFailing = nil, true
		}
		if ctx.Err() == nil && in.requestedAt != previousRequestAt {
			in.writeStatus(ctx, err)
		}
		select {
		case <-ctx.Done():
		case <-wake:
		case <-time.After(retryInterval):
		}
	}
}

// sendDue returns early when the sets change, so that new alerts never wait behind resends.
func (in *instance) sendDue(ctx context.Context) error {
	sets, version := in.getSets()
	due := in.findDue(sets)
	in.queued.Set(float64(len(due)))
	if len(due) == 0 {
		// An empty request keeps the status current, and reveals a wrong address or credential before the first alert.
		if set := sets[seriesSource]; set != nil && set.leaderCtx.Err() == nil && (in.isFailing || time.Since(in.requestedAt) >= resendInterval) {
			return in.sendBatch(ctx, nil)
		}
		return nil
	}
	hadLostLease := slices.ContainsFunc(due, dueEntry.hasLostLease)
	if hadLostLease {
		var err error
		if due, err = in.dropUnconfirmed(ctx, due); err != nil {
			return err
		}
	}
	for batch := range slices.Chunk(due, alertsPerRequest) {
		if !hadLostLease && slices.ContainsFunc(batch, dueEntry.hasLostLease) {
			break
		}
		if err := in.sendBatch(ctx, batch); err != nil {
			return err
		}
		in.queued.Sub(float64(len(batch)))
		if _, current := in.getSets(); current != version && !hadLostLease {
			break
		}
	}
	return nil
}

// findDue returns the new revisions, and then the resends, longest waiting first. It forgets the deliveries of removed alerts.
func (in *instance) findDue(sets map[string]*alertSet) (due []dueEntry) {
	knownCount, oldest := 0, time.Now().Add(-resendInterval)
	for _, set := range sets {
		for i := range set.entries {
			e := &set.entries[i]
			last, ok := in.deliveries[e.identity]
			if ok {
				knownCount++
			}
			if last.revision != e.revision {
				last.sentAt = time.Time{}
			}
			if !last.sentAt.After(oldest) {
				due = append(due, dueEntry{e, set, last.sentAt})
			}
		}
	}
	if knownCount < len(in.deliveries) {
		kept := make(map[identity]delivery, knownCount)
		for _, set := range sets {
			for i := range set.entries {
				if last, ok := in.deliveries[set.entries[i].identity]; ok {
					kept[set.entries[i].identity] = last
				}
			}
		}
		in.deliveries = kept
	}
	slices.SortFunc(due, func(a, b dueEntry) int { return a.sentAt.Compare(b.sentAt) })
	return due
}

// dropUnconfirmed is for a pod that has lost the store. An outage must not expire alerts, but another pod may
// have taken over. So of the series' alerts, it keeps only the firing ones that the instance lists as firing too.
func (in *instance) dropUnconfirmed(ctx context.Context, due []dueEntry) ([]dueEntry, error) {
	var active []struct {
		Labels map[string]string `json:"labels"`
	}
	if time.Since(in.listedAt) >= resendInterval/2 {
		if err := in.doRequest(ctx, http.MethodGet, nil, &active); err != nil {
			return nil, err
		}
		in.listedAt = time.Now()
	}
	isActive := map[[3]string]bool{}
	for _, alert := range active {
		isActive[[3]string{alert.Labels[resourceLabel], alert.Labels[idLabel], alert.Labels[typeLabel]}] = true
	}
	return slices.DeleteFunc(due, func(e dueEntry) bool {
		if !e.hasLostLease() {
			return false
		}
		n := e.notification
		alertType, _ := getTypeAndName(n.Alert)
		return e.isResolved || !isActive[[3]string{n.Key.Resource, engine.FormatID(*n.Key), alertType}]
	}), nil
}

// sendBatch bisects a batch that is rejected for its content, until each invalid alert is alone.
func (in *instance) sendBatch(ctx context.Context, batch []dueEntry) error {
	now := time.Now()
	alerts := make([]Alert, len(batch))
	for i, e := range batch {
		alerts[i] = in.renderAlert(e.entry, now)
	}
	body, err := json.Marshal(alerts, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		err = fmt.Errorf("%w: %w", errRejected, err)
	} else {
		err = in.doRequest(ctx, http.MethodPost, body, nil)
	}
	switch {
	case err == nil:
		if in.sent.Add(float64(len(batch))); in.isFailing {
			slog.Info("Alertmanager is accepting alerts again", "alertmanager", in.name)
			in.isFailing = false
			clear(in.deliveries) // it may have restarted, and it keeps no alerts on disk
		}
	case !errors.Is(err, errRejected):
		return err
	case len(batch) > 1:
		if err := in.sendBatch(ctx, batch[:len(batch)/2]); err != nil {
			return err
		}
		return in.sendBatch(ctx, batch[len(batch)/2:])
	default:
		in.rejected.Inc()
		in.rejectionLog.Do(func() {
			slog.Warn("Alertmanager rejected an alert", "alertmanager", in.name, "labels", alerts[0].Labels, "error", err)
		})
	}
	for _, e := range batch {
		if in.deliveries[e.identity] = (delivery{e.revision, now}); err == nil && e.notification != nil && e.notification.Alert.NotifiedMs == 0 {
			in.addReceipt(e.notification)
		}
	}
	return nil
}

func (in *instance) doRequest(ctx context.Context, method string, body []byte, reply any) error {
	in.requestedAt = time.Now()
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, in.url.String(), bytes.NewReader(body))
	if err != nil {
		return stripURL(err)
	}
	if in.ReadHeaders != nil {
		headers, err := in.ReadHeaders()
		if err != nil {
			return err
		}
		maps.Copy(request.Header, headers)
		request.Host = cmp.Or(headers.Get("Host"), request.Host)
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := in.Client.Do(request)
	if err != nil {
		return stripURL(err)
	}
	defer response.Body.Close()
	isAccepted := response.StatusCode/100 == 2
	if isAccepted && reply != nil {
		return json.UnmarshalRead(io.LimitReader(response.Body, maxListingBytes), reply)
	}
	text, _ := io.ReadAll(io.LimitReader(response.Body, maxQuotedBytes))
	switch code := response.StatusCode; {
	case isAccepted:
		return nil
	case len(body) > len("[]") && (code == http.StatusBadRequest || code == http.StatusRequestEntityTooLarge || code == http.StatusUnprocessableEntity):
		return fmt.Errorf("%w: %s: %s", errRejected, response.Status, bytes.TrimSpace(text))
	}
	return errors.New(response.Status) // a proxy's error page may quote the URL
}

// stripURL removes the URL that net/http quotes: it hides a password, but not a token in the user name or the query.
func stripURL(err error) error {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return urlErr.Err
	}
	return err
}
