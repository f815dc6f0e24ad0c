package main

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"

	"github.com/anomalyd/anomalyd/bench/harness"
	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv/rediskv"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

// trainedBinary is a build of anomalyd with the records that it learned from each of a fleet's shapes.
// Each binary trains itself, so each is measured on its own format and models.
type trainedBinary struct {
	name, path string
	hot, cold  [][]byte // by shape
}

func formatFieldNames(key series.Key) (hot, cold string) {
	return "h" + seriesstore.FormatID(key.ID()), string(key.AppendName([]byte("c")))
}

func trainBinary(s *harness.Scope, fleet *harness.Fleet, name, path string) *trainedBinary {
	binary := &trainedBinary{name: name, path: path}
	s.Run(func(s *harness.Scope) {
		redis := testenv.StartRedis(s)
		l := newLoad(s, fleet, fleet.ShapeCount(), 1)
		deliver := newStreamSender(s, testenv.StartPodBinary(s, path, "--redis-url", redis.URL).GRPCAddress)
		for shape := range fleet.ShapeCount() {
			key, request := l.key(shape), &pb.EvaluateRequest{}
			for round := -harness.HistoryMinutes; round < 0; round++ {
				request.Points = append(request.Points, &pb.Point{
					Resource: key.Resource, Metric: key.Metric, TimestampMs: new(fleet.TimeMs(round)), Value: new(fleet.Value(shape, round)),
				})
				if len(request.Points) == 10*batchPoints || round == -1 {
					_, err := deliver(request)
					s.Must(err)
					request.Points = nil
				}
			}
			hotName, coldName := formatFieldNames(key)
			fields, err := redis.Client.HGetAll(context.Background(), "anomalyd:series:"+key.Resource).Result()
			s.Must(err)
			binary.hot, binary.cold = append(binary.hot, []byte(fields[hotName])), append(binary.cold, []byte(fields[coldName]))
		}
	})
	return binary
}

// fillStore imports a copy of its shape's record for each series of l.
func (b *trainedBinary) fillStore(l *load, redisURL string) {
	var export bytes.Buffer
	encoder := jsontext.NewEncoder(&export)
	l.scope.Must(json.MarshalEncode(encoder, map[string]any{"format": "anomalyd-state", "version": 1}))
	for number := range l.series {
		key, shape := l.key(number), number%len(b.hot)
		hotName, coldName := formatFieldNames(key)
		l.scope.Must(json.MarshalEncode(encoder, map[string]any{
			"key": "series:" + key.Resource, "ttlMs": stateTTL.Milliseconds(),
			"fields": [][2][]byte{{[]byte(hotName), b.hot[shape]}, {[]byte(coldName), b.cold[shape]}},
		}))
	}
	l.scope.Must(json.MarshalEncode(encoder, map[string]any{"keys": l.series}))
	store, err := rediskv.Open(redisURL, "anomalyd")
	l.scope.Must(err)
	defer store.Close()
	_, err = seriesstore.Import(context.Background(), &export, store, false)
	l.scope.Must(err)
}
