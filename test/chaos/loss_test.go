//go:build linux

package chaos

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/kv/kvtest"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

func (c *clusterEnvironment) damageRecords(t *testing.T) {
	// A cold field is read only now and then, so its damage takes hours to be found.
	f := c.newFleet(t, 50)
	master := func(s int) *testenv.Redis { return c.Masters[c.findShard(t, f.resource(s))] }
	field := func(s int, letter string) string {
		if letter == "c" {
			return string(series.Key{Metric: formatMetric(s)}.AppendName([]byte(letter)))
		}
		return letter + f.getState(f.reference, s)[0].(*pb.Series).Id
	}
	store := kvtest.OpenRedis(t, c.URL)
	read := func(s int, letter string) string {
		value, err := kv.Get(t.Context(), store, "series:"+f.resource(s), field(s, letter))
		must(t, err)
		return string(value)
	}
	rewrite := func(s int, letter string, change func([]byte) []byte) {
		value := []byte(read(s, letter))
		if letter == "h" {
			kv.NewToken().Append(value[:0]) // under the old token, a pod's cached copy would repair the field unnoticed
		}
		must(t, kv.Put(t.Context(), store, "series:"+f.resource(s), 0, kv.Field{Name: field(s, letter), Value: change(value)}))
		f.affected[s] = true
	}
	corruptBefore, createdBefore := sumMetric(t, "anomalyd_corrupt_records_total", c.pods...), sumMetric(t, "anomalyd_series_created_total", c.pods...)

	// These series have their incidents hours later. Each damaged one has healthy neighbours in its key.
	first, damaged := f.series/2, 0
	for _, letter := range []string{"h", "c"} {
		for _, change := range []func([]byte) []byte{
			func(b []byte) []byte { return b[:len(b)/2] },
			func(b []byte) []byte { return b[:3] },
			func(b []byte) []byte { b[len(b)-2] ^= 1; return b },
		} {
			rewrite(first+2*damaged, letter, change)
			damaged++
		}
	}
	evicted, newer := first+3*seriesPerResource, first+4*seriesPerResource
	runCommand(t, master(evicted), "del", formatRedisKey(f.resource(evicted)))
	for s := evicted; s < evicted+seriesPerResource; s++ {
		f.affected[s] = true
	}
	rewrite(newer, "h", func(b []byte) []byte { b[kv.TokenBytes]++; return b })
	newerRecord := read(newer, "h") + read(newer, "c")
	f.finish()

	if corrupt := sumMetric(t, "anomalyd_corrupt_records_total", c.pods...) - corruptBefore; corrupt != float64(damaged) {
		t.Errorf("%d records were damaged, and %v counted", damaged, corrupt)
	}
	if created := sumMetric(t, "anomalyd_series_created_total", c.pods...) - createdBefore; created < seriesPerResource || created > float64(seriesPerResource+damaged) {
		t.Errorf("%d series were evicted, and %v created", seriesPerResource, created)
	}
	// An alert may end a little later than it would have. A storm would have them firing throughout.
	extra := f.extraAlertCount.Load()
	if t.Logf("%d series relearned, and fired for %d points more than undisturbed", len(f.affected)-1, extra); extra > int64(len(f.affected)*incidentMinutes/2) {
		t.Error("that is an alert storm")
	}
	for s := range f.affected {
		if s != newer && f.getState(f.pickClient(), s)[0].(*pb.Series).Last.Status != "scored" {
			t.Errorf("series %d has not been relearned", s)
		}
	}

	reply, err := f.pickClient().Evaluate(t.Context(), &pb.EvaluateRequest{Points: []*pb.Point{f.point(newer, f.minute, 1)}})
	must(t, err)
	must(t, checkContains(reply.Verdicts[0].Status+": "+reply.Verdicts[0].Reason, "refused: the series is stored in a newer format"))
	if _, err := f.pickClient().GetSeries(t.Context(), &pb.GetSeriesRequest{Resource: f.resource(newer), Metric: formatMetric(newer)}); status.Code(err) != codes.FailedPrecondition {
		t.Errorf("reading a newer record: %v", err)
	}
	if read(newer, "h")+read(newer, "c") != newerRecord {
		t.Error("the newer record was changed")
	}
}

// failOver kills the master that the pods were isNotified of, a round after cutting off its replica, so that there is something to lose.
func (c *clusterEnvironment) failOver(t *testing.T) {
	f := c.newFleet(t, 12)
	master, replica := c.Masters[0], c.Replicas[0]
	corruptBefore := sumMetric(t, "anomalyd_corrupt_records_total", c.pods...)
	f.round(noFault)
	for s := range f.series {
		if c.findShard(t, f.resource(s)) == 0 {
			f.affected[s] = true
		}
	}
	written := master.Client.InfoMap(t.Context(), "replication").Item("Replication", "master_repl_offset")
	testenv.WaitUntil(t, "the replica to catch up", func() error {
		info := replica.Client.InfoMap(t.Context(), "replication")
		if copied := info.Item("Replication", "slave_repl_offset"); len(copied) < len(written) || len(copied) == len(written) && copied < written {
			return fmt.Errorf("it is at %s of %s", copied, written)
		}
		return checkContains(info.Item("Replication", "master_link_status"), "up")
	})
	runCommand(t, master, "acl", "setuser", "default", "-psync", "-sync")
	runCommand(t, master, "client", "kill", "type", "replica")
	f.round(noFault)

	master.Kill()
	f.round(func() { c.promote(t, f, replica) })
	f.finish()

	var lost uint64
	for s := range f.affected {
		got, expected := f.getState(f.pickClient(), s)[0].(*pb.Series), f.getState(f.reference, s)[0].(*pb.Series)
		if lost += expected.Points - got.Points; got.Last.TimestampMs != expected.Last.TimestampMs || got.Last.Status != "scored" || got.Points+minutesPerRound != expected.Points {
			t.Errorf("series %d should lack one round, but ends as %v, and undisturbed as %v", s, got, expected)
		}
	}
	t.Logf("%d acknowledged points were not replicated, and %d are lost", len(f.affected)*minutesPerRound, lost)
	if sumMetric(t, "anomalyd_corrupt_records_total", c.pods...) != corruptBefore {
		t.Error("a record was corrupt after the failover")
	}
}

// promote waits for the replica to become the master, and then for every pod to write to it.
func (c *clusterEnvironment) promote(t *testing.T, f *fleet, replica *testenv.Redis) {
	if *full {
		for _, node := range c.nodes()[1:] {
			runCommand(t, node, "config", "set", "cluster-node-timeout", 5000)
		}
	} else {
		runCommand(t, replica, "cluster", "failover", "force") // spares the wait for the timeout
	}
	testenv.WaitUntil(t, "the promotion", func() error { return checkContains(fmt.Sprint(runCommand(t, replica, "role")), "master") })
	promoted := time.Now()
	resource := f.resource(slices.Min(slices.Collect(maps.Keys(f.affected))))
	for i, client := range c.clients {
		testenv.WaitUntil(t, "a pod to serve", func() error {
			point := &pb.Point{Resource: resource, Metric: fmt.Sprint("probe-", i), TimestampMs: new(int64(firstPointMs)), Value: new(1.0)}
			_, err := client.Evaluate(t.Context(), &pb.EvaluateRequest{Points: []*pb.Point{point}})
			return err
		})
	}
	took := time.Since(promoted).Round(time.Millisecond)
	if t.Logf("every pod served %v after the promotion", took); *full && took > 5*time.Second {
		t.Error("that is more than 5 s")
	}
}
