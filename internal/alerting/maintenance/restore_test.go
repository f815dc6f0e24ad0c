package maintenance

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/kv/kvtest"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

type fataler interface{ Fatal(...any) }

func pollOnce(t fataler, calendars ...*Calendar) {
	for _, c := range calendars {
		if err := c.writeChange(context.Background(), func(*snapshot) (change, error) { return change{}, nil }); err != nil {
			t.Fatal(err)
		}
	}
}

func readFields(t fataler, store kv.Store) []kv.Field {
	scans := []kv.Scan{{Key: storeKey}}
	if err := store.Scan(context.Background(), scans); err != nil {
		t.Fatal(err)
	}
	return scans[0].Fields
}

// replaceFields simulates an eviction (no fields) or a restart from an older snapshot.
func replaceFields(t fataler, store kv.Store, fields []kv.Field) {
	var deletions []kv.Field
	for _, field := range readFields(t, store) {
		deletions = append(deletions, kv.Field{Name: field.Name})
	}
	for _, written := range [][]kv.Field{deletions, fields} {
		if len(written) == 0 {
			continue
		}
		if err := kv.Put(context.Background(), store, storeKey, time.Hour, written...); err != nil {
			t.Fatal(err)
		}
	}
}

func TestPodsRestoreWindowsWithoutRevivingDeletedOnes(t *testing.T) {
	store := kvtest.OpenRedis(t, testenv.StartRedis(t).URL)
	currentPod, stalePod := New(store), New(store)
	kept := createWindow(t, currentPod, Window{Resource: "kept", EndMs: getFutureMs(time.Hour)})
	deleted := createWindow(t, currentPod, Window{Resource: "deleted", EndMs: getFutureMs(time.Hour)})
	pollOnce(t, stalePod)
	if err := currentPod.Delete(t.Context(), deleted.ID); err != nil {
		t.Fatal(err)
	}
	replaceFields(t, store, nil)
	expectCount(t, currentPod, 1)
	expectEffect(t, currentPod, "kept", kept.StartMs, series.NoAlert|series.NoLearn)

	pollOnce(t, stalePod, currentPod, stalePod)
	for _, pod := range []*Calendar{currentPod, stalePod, New(store)} {
		expectEffect(t, pod, "kept", kept.StartMs, series.NoAlert|series.NoLearn)
		expectEffect(t, pod, "deleted", deleted.StartMs, 0)
	}
}

func TestADeletionByVersion010IsNotUndone(t *testing.T) {
	store := kvtest.OpenTemporary(t)
	pod := New(store)
	w := createWindow(t, pod, Window{EndMs: getFutureMs(time.Hour)})
	err := kv.Put(t.Context(), store, storeKey, time.Hour,
		kv.Field{Name: versionField, Value: kv.NewToken().Append(nil)}, kv.Field{Name: w.ID}, kv.Field{Name: tombstonesField})
	if err != nil {
		t.Fatal(err)
	}
	pollOnce(t, pod)
	expectCount(t, New(store), 0)
	if fields := readFields(t, store); len(fields) != 1 {
		t.Errorf("the pod wrote fields that 0.1.0 would remove again: %q", fields)
	}
}

func TestPodsConvergeAfterAnySequenceOfLosses(t *testing.T) {
	store, endMs := kvtest.OpenRedis(t, testenv.StartRedis(t).URL), getFutureMs(time.Hour)
	rapid.Check(t, func(t *rapid.T) {
		replaceFields(t, store, nil)
		pods, idByResource := []*Calendar{New(store), New(store), New(store)}, map[string]string{}
		var backup []kv.Field
		for i, step := range rapid.SliceOfN(rapid.IntRange(0, 4), 1, 12).Draw(t, "steps") {
			pod := pods[rapid.IntRange(0, len(pods)-1).Draw(t, "pod")]
			switch step {
			case 0:
				w, err := pod.Create(t.Context(), Window{Resource: fmt.Sprint(i), EndMs: endMs})
				if err != nil {
					t.Fatal(err)
				}
				idByResource[w.Resource] = w.ID
			case 1:
				// A pod that has not seen the window since a loss returns NotFound, and deletes nothing.
				for _, resource := range slices.Sorted(maps.Keys(idByResource))[:min(1, len(idByResource))] {
					if pod.Delete(t.Context(), idByResource[resource]) == nil {
						delete(idByResource, resource)
					}
				}
			case 2:
				backup = readFields(t, store)
			case 3:
				replaceFields(t, store, rapid.SampledFrom([][]kv.Field{nil, backup}).Draw(t, "fields"))
			case 4:
				pollOnce(t, pod)
			}
		}
		pollOnce(t, slices.Concat(pods, pods)...)
		for i, pod := range append(pods, New(store)) {
			windows, err := pod.List(t.Context())
			actual := map[string]string{}
			for _, w := range windows {
				actual[w.Resource] = w.ID
			}
			if err != nil || !maps.Equal(actual, idByResource) || len(pod.cache.Load().repairs) > 0 {
				t.Fatalf("pod %d has %v and the error %v, expected %v and no repairs", i, actual, err, idByResource)
			}
		}
	})
}

func TestADeletedWindowCanBeCreatedAgain(t *testing.T) {
	store := kvtest.OpenTemporary(t)
	pod, request := New(store), Window{EndMs: getFutureMs(time.Hour)}
	if err := pod.Delete(t.Context(), createWindow(t, pod, request).ID); err != nil {
		t.Fatal(err)
	}
	createWindow(t, pod, request)
	replaceFields(t, store, nil)
	pollOnce(t, pod)
	expectCount(t, New(store), 1)
}
