package querying

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"time"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

// Each query has one key with two fields. A field is a token followed by JSON, and has its own lease.
const (
	keyPrefix       = "query:"
	evaluationField = "evaluation"
	backfillField   = "backfill"
	// stateTTL removes the state of a query that is no longer configured.
	stateTTL = 7 * 24 * time.Hour
)

// errConflict means that another pod wrote the state after this pod's lease had expired.
var errConflict = errors.New("another pod has taken over the query")

type state struct {
	evaluation evaluationState
	backfill   backfillState
}

// evaluationState has times in Unix milliseconds.
type evaluationState struct {
	token kv.Token
	// Fingerprint identifies the query's definition, which a pod loaded at LoadedMs and first stored at CreatedMs.
	Fingerprint string `json:"fingerprint"`
	LoadedMs    int64  `json:"loadedMs"`
	CreatedMs   int64  `json:"createdMs"`
	UpdatedMs   int64  `json:"updatedMs"`
	// Redefined is set until the stored series have been compared with the results of a changed definition.
	Redefined bool `json:"redefined,omitzero"`

	// The backfill covers the times up to StartMs. The times after it, up to CursorMs, have been evaluated.
	StartMs  int64 `json:"startMs"`
	CursorMs int64 `json:"cursorMs"`
	// StallCount is the number of consecutive attempts in which the current time succeeded but the catch-up failed.
	StallCount int `json:"stallCount,omitzero"`
	// GapCheckUntilMs is the last time whose range may overlap a gap in the server's own samples.
	GapCheckUntilMs int64 `json:"gapCheckUntilMs,omitzero"`

	LastSuccessMs  int64  `json:"lastSuccessMs,omitzero"`
	SeriesCount    int    `json:"seriesCount,omitzero"`
	LastError      string `json:"lastError,omitzero"`
	LastWarning    string `json:"lastWarning,omitzero"`
	FailingSinceMs int64  `json:"failingSinceMs,omitzero"`
	// RecoveringUntilMs ends the grace period after a failure, during which results may still be missing.
	RecoveringUntilMs int64 `json:"recoveringUntilMs,omitzero"`
}

type backfillState struct {
	token kv.Token
	// CreatedMs equals that of the evaluationState that this state belongs to.
	CreatedMs int64 `json:"createdMs"`
	// ImportedMs is the length of the history that has been imported in full.
	ImportedMs   int64  `json:"importedMs,omitzero"`
	LastError    string `json:"lastError,omitzero"`
	FailureCount int    `json:"failureCount,omitzero"`
	RetryAtMs    int64  `json:"retryAtMs,omitzero"`
}

// readStates returns the state of each worker, in one round trip.
func (s *Scheduler) readStates(ctx context.Context, workers ...*worker) ([]state, error) {
	reads := make([]kv.Read, len(workers))
	for i, w := range workers {
		reads[i] = kv.Read{Key: keyPrefix + w.id, Fields: []string{evaluationField, backfillField}}
	}
	if err := s.config.Store.Read(ctx, reads); err != nil {
		return nil, err
	}
	states := make([]state, len(workers))
	for i, read := range reads {
		evaluation, backfill := decodeField[evaluationState](read.Values[0]), decodeField[backfillState](read.Values[1])
		if backfill.CreatedMs != evaluation.CreatedMs {
			backfill = backfillState{CreatedMs: evaluation.CreatedMs}
		}
		evaluation.token, backfill.token = kv.ParseToken(read.Values[0]), kv.ParseToken(read.Values[1])
		states[i] = state{evaluation, backfill}
	}
	return states, nil
}

// decodeField returns the zero state for an absent or corrupt value, which makes the query start as a new one.
func decodeField[T any](value []byte) (decoded T) {
	if len(value) < kv.TokenBytes || json.Unmarshal(value[kv.TokenBytes:], &decoded) != nil {
		return *new(T)
	}
	return decoded
}

func (w *worker) readState(ctx context.Context) (state, error) {
	states, err := w.scheduler.readStates(ctx, w)
	if err != nil {
		return state{}, err
	}
	return states[0], nil
}

func (w *worker) writeEvaluationState(ctx context.Context, state *evaluationState) error {
	state.UpdatedMs = time.Now().UnixMilli()
	return w.writeField(ctx, evaluationField, &state.token, state)
}

// writeField stores value if the field still has token, and then updates token.
func (w *worker) writeField(ctx context.Context, name string, token *kv.Token, value any) error {
	encoded, err := json.Marshal(value, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	newToken := kv.NewToken()
	field := kv.Field{Name: name, Value: append(newToken.Append(nil), encoded...)}
	switch applied, err := kv.Swap(ctx, w.scheduler.config.Store, keyPrefix+w.id, stateTTL, *token, field); {
	case err != nil:
		return err
	case !applied:
		return errConflict
	}
	*token = newToken
	return nil
}
