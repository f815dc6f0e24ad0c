package alertmanager

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

// statusKey has two fields for each instance: the time of its last success in decimal, and its last error.
const (
	statusKey     = "alerting:alertmanagers"
	successPrefix = "success:"
	errorPrefix   = "error:"
	statusTTL     = 7 * 24 * time.Hour
	// statusInterval is how often an unchanged outcome is stored.
	statusInterval = 10 * time.Second
)

// Status is the state of delivery to one instance.
type Status struct {
	// Name is the scheme and the host.
	Name string
	// LastSuccessMs is 0 before the first success. It lags by up to statusInterval.
	LastSuccessMs int64
	// LastError is empty if the last request succeeded.
	LastError string
}

// ListStatuses returns the status of each instance, whichever pod sends to it.
func (s *Sender) ListStatuses(ctx context.Context) ([]Status, error) {
	reads := []kv.Read{{Key: statusKey}}
	for _, instance := range s.instances {
		reads[0].Fields = append(reads[0].Fields, successPrefix+instance.name, errorPrefix+instance.name)
	}
	if err := s.Store.Read(ctx, reads); err != nil {
		return nil, err
	}
	statuses := make([]Status, len(s.instances))
	for i, instance := range s.instances {
		successMs, _ := strconv.ParseInt(string(reads[0].Values[2*i]), 10, 64) // 0 for an absent field
		statuses[i] = Status{instance.name, successMs, string(reads[0].Values[2*i+1])}
	}
	return statuses, nil
}

// writeStatus stores the outcome of the last request. It follows the requests, so that a stalled store delays none of them.
func (in *instance) writeStatus(ctx context.Context, requestErr error) {
	fields := []kv.Field{{Name: errorPrefix + in.name}}
	if requestErr != nil {
		fields[0].Value = []byte(strings.ToValidUTF8(requestErr.Error(), "\uFFFD"))
	} else {
		fields = append(fields, kv.Field{Name: successPrefix + in.name, Value: strconv.AppendInt(nil, time.Now().UnixMilli(), 10)})
	}
	if string(fields[0].Value) == in.storedError && time.Since(in.statusStoredAt) < statusInterval {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, retryInterval)
	defer cancel()
	if kv.Put(ctx, in.Store, statusKey, statusTTL, fields...) == nil { // else the next request retries it
		in.storedError, in.statusStoredAt = string(fields[0].Value), time.Now()
	}
}
