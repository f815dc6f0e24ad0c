package client

import (
	"context"
	"iter"
	"maps"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	anomalydv1 "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
)

const (
	// reopenDelay keeps a stream that fails at once from being reopened in a tight loop.
	reopenDelay = 200 * time.Millisecond
	// replayMargin is how far before the cursor a new stream may repeat resolutions.
	replayMargin = 10 * time.Minute
)

// AlertEvent reports that an alert opened or, if Resolved is set, that it ended.
type AlertEvent = anomalydv1.WatchAlertsResponse

// WatchAlerts yields an opening for each alert that is firing, and then each opening and resolution once.
// It reconnects by itself, and then yields the events that it missed. The sequence ends with an error: when ctx
// ends, when the service is unavailable for longer than Options.RetryTimeout, or with OUT_OF_RANGE
// when the service no longer has the missed events.
func (c *Client) WatchAlerts(ctx context.Context) iter.Seq2[*AlertEvent, error] {
	return func(yield func(*AlertEvent, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		w := alertWatch{cursorMs: time.Now().UnixMilli(), firing: map[string]bool{}, resolved: map[string]int64{}}
		request := &anomalydv1.WatchAlertsRequest{IncludeFiring: true}
		for {
			// A unary call applies the retry timeout, which a stream lacks.
			if _, err := c.Service.ListAlerts(ctx, &anomalydv1.ListAlertsRequest{PageSize: 1}); err != nil {
				yield(nil, err)
				return
			}
			stream, err := c.Service.WatchAlerts(ctx, request)
			for err == nil {
				var event *AlertEvent
				if event, err = stream.Recv(); err == nil && !w.yieldUnseen(event, yield) {
					return
				}
			}
			if status.Code(err) == codes.Unavailable {
				err = waitFor(ctx, reopenDelay)
			}
			if err != nil {
				yield(nil, err)
				return
			}
			request.ResolvedSinceMs = new(w.cursorMs)
		}
	}
}

// alertWatch deduplicates the events of consecutive streams by alert id.
type alertWatch struct {
	cursorMs, prunedMs int64
	firing             map[string]bool
	resolved           map[string]int64 // the cursor when the resolution arrived
}

// yieldUnseen yields what is new in the event, and reports whether the consumer continues.
func (w *alertWatch) yieldUnseen(event *AlertEvent, yield func(*AlertEvent, error) bool) bool {
	w.cursorMs = event.ResumeSinceMs
	if oldestMs := w.cursorMs - replayMargin.Milliseconds(); oldestMs > w.prunedMs {
		maps.DeleteFunc(w.resolved, func(_ string, cursorMs int64) bool { return cursorMs < oldestMs })
		w.prunedMs = w.cursorMs
	}
	id := event.GetAlert().GetId()
	if _, isResolved := w.resolved[id]; isResolved {
		return true
	}
	if !event.Resolved {
		wasFiring := w.firing[id]
		w.firing[id] = true
		return wasFiring || yield(event, nil)
	}
	if !w.firing[id] && event.Alert != nil { // it opened and ended between two streams
		opening := proto.CloneOf(event)
		opening.Resolved, opening.Ending, opening.Alert.EndMs, opening.Alert.Ending = false, "", nil, ""
		if !yield(opening, nil) {
			return false
		}
	}
	delete(w.firing, id)
	w.resolved[id] = w.cursorMs
	return yield(event, nil)
}
