package alerting_test

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

func isStateKey(key string) bool  { return strings.HasPrefix(key, "series:") }
func isRecordKey(key string) bool { return strings.HasPrefix(key, "alerting:series:") }
func isOutboxKey(key string) bool { return strings.HasPrefix(key, "outbox:") }

func TestAlertIsDeliveredOnceAndItsRecordIsRemoved(t *testing.T) {
	runFleetTest(t, func(t *testing.T, f *fleet) {
		a, b := f.startPod(), f.startPod()
		expectEvents := b.startWatcher()
		a.sendPoints(f.generateHistory("db"), f.generateBreach("db"))
		b.expectFiring("db")
		expectEvents("db")
		b.sendPeriodically(6*time.Minute, f.generateBreach, "db")
		f.expectNotified("+db")
		b.sendPoints(f.generateRecovery("db"))
		a.expectFiring()
		expectEvents("db: cleared")
		advanceTime(3 * time.Second)
		f.expectNotified("-db")

		// Alertmanager knows both by the same labels, so the first one's resolution must not be repeated.
		a.sendPoints(f.generateBreach("db"))
		expectEvents("db")
		a.sendPeriodically(6*time.Minute, f.generateBreach, "db")
		f.expectNotified("+db")
		requireNoError(t, a.engine.AcceptLevel(t.Context(), newKey("db")))
		b.expectFiring()
		advanceTime(6 * time.Minute)
		expectEvents("db: accepted")
		f.expectNotified("-db")
		for _, scan := range f.dumpKeys(isRecordKey) {
			if len(scan.Fields) > 1 {
				t.Errorf("%s still holds %q", scan.Key, scan.Fields)
			}
		}
		reads, writes := a.readCount.Load(), a.writeCount.Load()
		advanceTime(time.Minute)
		if reads, writes = a.readCount.Load()-reads, a.writeCount.Load()-writes; reads > 15*60 || writes > 0 {
			t.Errorf("an idle minute took %d reads and %d writes", reads, writes)
		}
	})
}

// Each run kills the only pod one write or request later than the last, and a client sends its batch again.
func TestKillingPodAfterAnyEffectLosesAndDuplicatesNothing(t *testing.T) {
	for _, brief := range []bool{false, true} {
		for effects := range int64(16) {
			t.Run(fmt.Sprintf("brief=%t/%d", brief, effects+1), func(t *testing.T) {
				runFleetTest(t, func(_ *testing.T, f *fleet) {
					killed, survivor := f.startPod(), f.startPod()
					expectEvents := survivor.startWatcher()
					killed.sendPoints(f.generateHistory("db"))
					killed.effectsLeft.Store(effects + 1)
					send := func(points ...[]series.Point) {
						if killed.trySend(points...) != nil {
							advanceTime(time.Second)
							survivor.sendPoints(points...)
						}
						advanceTime(40 * time.Second)
					}
					if brief {
						send(f.generateBreach("db"), f.generateRecovery("db"))
					} else {
						send(f.generateBreach("db"))
						survivor.expectFiring("db")
						f.expectNotified("+db")
						f.alertmanager.log = []string{"+db"}
						send(f.generateRecovery("db"))
					}
					survivor.expectFiring()
					f.expectNotified("+db", "-db")
					advanceTime(70 * time.Second)
					expectEvents("db", "db: cleared")
					f.expectNotified()
				})
			})
		}
	}
}

func TestUncommittedWriteEmitsNothing(t *testing.T) {
	runFleetTest(t, func(t *testing.T, f *fleet) {
		consumer, killed := f.startPod(), f.startPod()
		expectEvents := consumer.startWatcher()
		killed.sendPoints(f.generateHistory("db"))
		killed.effectsLeft.Store(1)
		if killed.trySend(f.generateBreach("db")) == nil {
			t.Fatal("the batch was stored")
		}
		consumer.expectFiring()
		advanceTime(3 * time.Minute)
		consumer.sendPoints(f.generateRecovery("db"))
		expectEvents()
		f.expectNotified()
	})
}

func TestAlertsWaitForAlertmanager(t *testing.T) {
	runFleetTest(t, func(_ *testing.T, f *fleet) {
		a := f.startPod()
		f.alertmanager.isDown.Store(true)
		a.sendPoints(f.generateHistory("db"), f.generateBreach("db"))
		a.sendPeriodically(2*time.Minute, f.generateBreach, "db")
		a.sendPoints(f.generateRecovery("db"))
		advanceTime(10 * time.Minute)
		a.kill()
		advanceTime(5 * time.Hour)
		f.alertmanager.isDown.Store(false)
		f.startPod()
		advanceTime(110 * time.Second) // it is shown for as long as it lasted
		f.expectNotified("+db")
		advanceTime(20 * time.Second)
		f.expectNotified("-db")
	})
}

func TestLongAlertIsNotResentAfterShortOne(t *testing.T) {
	runFleetTest(t, func(_ *testing.T, f *fleet) {
		a := f.startPod()
		f.alertmanager.isDown.Store(true)
		a.sendPoints(f.generateHistory("db"), f.generateBreach("db"))
		a.sendPeriodically(6*time.Minute, f.generateBreach, "db")
		a.sendPoints(f.generateRecovery("db"))
		f.alertmanager.isDown.Store(false)
		advanceTime(5 * time.Second)
		a.sendPoints(f.generateBreach("db"), f.generateRecovery("db"))
		advanceTime(12 * time.Minute)
		f.expectNotified("+db", "-db")
	})
}

func TestStaleAlertEndsAndReopensWithItsSeries(t *testing.T) {
	for step, after := range map[time.Duration]time.Duration{time.Minute: 8 * time.Minute, 5 * time.Minute: 20 * time.Minute} {
		t.Run(step.String(), func(t *testing.T) {
			runFleetTest(t, func(_ *testing.T, f *fleet) {
				f.stepMs = step.Milliseconds()
				a := f.startPod()
				expectEvents := a.startWatcher()
				a.sendPoints(f.generateHistory("db"), f.generateBreach("db"))
				advanceTime(after - 10*time.Second)
				expectEvents("db")
				advanceTime(20 * time.Second)
				expectEvents("db: stopped reporting")
				a.expectFiring()
				a.sendPoints(f.generateBreach("db"))
				a.expectFiring("db")
				expectEvents("db")
				f.expectNotified("+db", "-db", "+db")
			})
		})
	}
}

func TestStaleAlertDoesNotReopenOnNormalPoints(t *testing.T) {
	runFleetTest(t, func(_ *testing.T, f *fleet) {
		a := f.startPod()
		a.sendPoints(f.generateHistory("db"), f.generateBreach("db"))
		advanceTime(15 * time.Minute)
		f.expectNotified("+db", "-db")
		a.sendPoints(f.generateNormal("db"))
		for range 5 {
			advanceTime(10 * time.Second)
			a.expectFiring()
			a.sendPoints(f.generateNormal("db"))
		}
		f.expectNotified()
	})
}

func TestStaleAlertStaysEndedWhileItsSeriesIsSilent(t *testing.T) {
	runFleetTest(t, func(_ *testing.T, f *fleet) {
		a := f.startPod()
		a.sendPoints(f.generateHistory("db"), f.generateBreach("db"))
		advanceTime(15 * time.Minute)
		a.expectFiring("db silent")
		f.expectNotified("+db", "+db", "-db")
		a.stop()
		b := f.startPod()
		advanceTime(time.Minute)
		b.expectFiring("db silent")
		f.expectNotified()
	}, "silence-after", "2m")
}

func TestSilence(t *testing.T) {
	runFleetTest(t, func(t *testing.T, f *fleet) {
		a, b := f.startPod(), f.startPod()
		expectEvents := b.startWatcher()
		b.sendPoints(f.generateNormal("db"))
		writes := b.writeCount.Load()
		b.sendPeriodically(5*time.Minute, f.generateNormal, "db")
		if writes = b.writeCount.Load() - writes; writes != 10 {
			t.Errorf("10 points took %d writes", writes)
		}
		advanceTime(115 * time.Second)
		expectEvents()
		advanceTime(5 * time.Second)
		expectEvents("db silent")
		b.sendPoints(f.generateNormal("db"))
		a.expectFiring()
		expectEvents("db silent: cleared")

		f.isSuppressed.Store(true)
		advanceTime(3 * time.Minute)
		expectEvents()
		f.isSuppressed.Store(false)
		advanceTime(5 * time.Second)
		expectEvents("db silent")
		requireNoError(t, b.engine.Delete(t.Context(), newKey("db")))
		a.expectFiring()
		advanceTime(15 * time.Second)
		expectEvents("db silent: series gone")
		f.expectNotified("+db", "-db", "+db", "-db")
	}, "silence-after", "2m")
}

func TestSilenceFollowsReloadedRules(t *testing.T) {
	runFleetTest(t, func(t *testing.T, f *fleet) {
		a := f.startPod()
		a.sendPoints(f.generateNormal("db"))
		a.engine.SetRules(newRuleSet(t, "silence-after", "1d"))
		a.sendPoints(f.generateNormal("db"))
		advanceTime(time.Minute)
		a.engine.SetRules(newRuleSet(t, "silence-after", "30s"))
		advanceTime(2 * time.Second)
		a.expectFiring("db silent")
		a.engine.SetRules(f.rules)
		advanceTime(time.Second)
		a.expectFiring()
	})
}

func TestOutageIsNeitherSilenceNorRecovery(t *testing.T) {
	const length = 10 * time.Minute
	outages := map[string]func(*fleet, *pod) *pod{
		"of the store": func(_ *fleet, p *pod) *pod {
			p.isPartitioned.Store(true)
			advanceTime(length)
			p.isPartitioned.Store(false)
			return p
		},
		"of a store that takes only small writes": func(_ *fleet, p *pod) *pod {
			for range length / time.Second {
				p.tracker.ReportStoreFailure()
				advanceTime(time.Second)
			}
			return p
		},
		"of a store that comes back with old data": func(f *fleet, p *pod) *pod {
			all := func(string) bool { return true }
			backup := f.dumpKeys(func(key string) bool { return key != "lease:alerting" })
			p.sendPoints(f.generateBreach("db"))
			p.sendPeriodically(length, f.generateBreach, "db")
			f.rewriteFields(f.dumpKeys(all), eraseValue)
			f.rewriteFields(backup, keepValue)
			return p
		},
		"of every pod": func(f *fleet, p *pod) *pod {
			p.kill()
			advanceTime(length)
			f.expectNotified("-db") // without resends, an alert expires in Alertmanager
			p = f.startPod()
			advanceTime(time.Second)
			f.expectNotified("+db")
			return p
		},
	}
	for name, outage := range outages {
		t.Run(name, func(t *testing.T) {
			runFleetTest(t, func(_ *testing.T, f *fleet) {
				a := f.startPod()
				a.sendPoints(f.generateHistory("db"), f.generateBreach("db"))
				advanceTime(100 * time.Second)
				f.expectNotified("+db")
				a = outage(f, a)
				advanceTime(110 * time.Second)
				a.expectFiring("db")
				f.expectNotified()
				advanceTime(20 * time.Second)
				a.expectFiring("db", "db silent")
			}, "silence-after", "2m")
		})
	}
}

func TestShortOutagesDoNotPostponeSilenceIndefinitely(t *testing.T) {
	runFleetTest(t, func(_ *testing.T, f *fleet) {
		a := f.startPod()
		a.sendPoints(f.generateNormal("db"))
		for range 4 {
			advanceTime(90 * time.Second)
			a.tracker.ReportStoreFailure()
			advanceTime(90 * time.Second)
			a.kill()
			a = f.startPod()
		}
		a.expectFiring("db silent")
	}, "silence-after", "10m")
}

func TestPartitionedConsumerReopensNothing(t *testing.T) {
	runFleetTest(t, func(_ *testing.T, f *fleet) {
		a, b := f.startPod(), f.startPod()
		a.sendPoints(f.generateHistory("db"), f.generateBreach("db"))
		advanceTime(20 * time.Second)
		a.isPartitioned.Store(true)
		advanceTime(20 * time.Second)
		b.sendPoints(f.generateRecovery("db"))
		advanceTime(7 * time.Minute)
		a.isPartitioned.Store(false)
		advanceTime(time.Minute)
		f.expectNotified("+db", "-db")
	})
}

func TestRevertedStateResolvesNothing(t *testing.T) {
	runFleetTest(t, func(_ *testing.T, f *fleet) {
		a := f.startPod()
		a.sendPoints(f.generateHistory("db"))
		normalState := f.dumpKeys(isStateKey)
		advanceTime(time.Second)
		a.sendPoints(f.generateBreach("db"))
		firing := f.dumpKeys(isStateKey)
		advanceTime(20 * time.Second)
		f.rewriteFields(normalState, keepValue)
		advanceTime(20 * time.Second)
		a.sendPoints(f.generateBreach("db"))
		advanceTime(20 * time.Second)
		a.expectFiring("db")
		a.sendPoints(f.generateRecovery("db"))
		advanceTime(20 * time.Second)
		f.rewriteFields(firing, keepValue)
		advanceTime(20 * time.Second)
		a.expectFiring()
		f.expectNotified("+db", "-db")
	})
}

func TestEvictedOrCorruptRecordsAreRestored(t *testing.T) {
	truncate := func(f kv.Field) []byte {
		if f.Name == "v" {
			return kv.NewToken().Append(nil)
		}
		return f.Value[1:]
	}
	for name, corrupt := range map[string]func(kv.Field) []byte{"evicted": eraseValue, "corrupt": truncate} {
		for _, restart := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/restart=%t", name, restart), func(t *testing.T) {
				runFleetTest(t, func(_ *testing.T, f *fleet) {
					a, b := f.startPod(), f.startPod()
					expectEvents := b.startWatcher()
					a.sendPoints(f.generateHistory("db"), f.generateBreach("db"))
					advanceTime(20 * time.Second)
					if restart {
						a.kill()
					}
					f.rewriteFields(f.dumpKeys(isRecordKey), corrupt)
					if advanceTime(2 * time.Second); !restart {
						b.expectFiring("db")
					}
					b.sendPeriodically(6*time.Minute, f.generateBreach, "db")
					b.expectFiring("db")
					expectEvents("db")
					f.expectNotified("+db")
				})
			})
		}
	}
}

func TestNewerFormatKeepsAlertAndReleasesLease(t *testing.T) {
	runFleetTest(t, func(t *testing.T, f *fleet) {
		a, b := f.startPod(), f.startPod()
		a.sendPoints(f.generateHistory("db"), f.generateBreach("db"))
		advanceTime(20 * time.Second)
		f.rewriteFields(f.dumpKeys(isStateKey), func(field kv.Field) []byte {
			if field.Name[0] != 'h' {
				return field.Value
			}
			return binary.LittleEndian.AppendUint32(append(kv.NewToken().Append(nil), 200), 0)
		})
		advanceTime(10 * time.Minute)
		if b.readCount.Load() == 0 {
			t.Error("the other pod never took the lease")
		}
		b.expectFiring("db")
		f.expectNotified("+db")
	})
}

func TestEventLostInFailoverIsReplayed(t *testing.T) {
	for name, next := range map[string]func(*fleet, string) []series.Point{"lasting": (*fleet).generateBreach, "recovering": (*fleet).generateNormal, "resolved at once": (*fleet).generateRecovery} {
		t.Run(name, func(t *testing.T) {
			runFleetTest(t, func(_ *testing.T, f *fleet) {
				a := f.startPod()
				a.sendPoints(f.generateHistory("db"), f.generateBreach("db"))
				f.rewriteFields(f.dumpKeys(isOutboxKey), eraseValue)
				a.isPartitioned.Store(true)
				advanceTime(5 * time.Second)
				a.isPartitioned.Store(false)
				a.sendPoints(next(f, "db"))
				advanceTime(2 * time.Second)
				f.expectNotified("+db")
			})
		})
	}
}

// No pod sees the store fail, and the alert is over before the failover.
func TestFailoverLosesNoBriefAlert(t *testing.T) {
	for _, losesState := range []bool{false, true} {
		t.Run(fmt.Sprint("stateToo=", losesState), func(t *testing.T) {
			runFleetTest(t, func(_ *testing.T, f *fleet) {
				consumer, sender := f.startPod(), f.startPod()
				expectEvents := consumer.startWatcher()
				sender.sendPoints(f.generateHistory("db"))
				normalState := f.dumpKeys(isStateKey)
				sender.sendPoints(f.generateBreach("db"), f.generateRecovery("db"))
				if f.rewriteFields(f.dumpKeys(isOutboxKey), eraseValue); losesState {
					f.rewriteFields(normalState, keepValue)
				}
				consumer.sendPeriodically(10*time.Minute, f.generateNormal, "db")
				f.expectNotified("+db", "-db")
				expectEvents("db", "db: cleared")
			})
		})
	}
}

func TestRecordLostAfterAcknowledgementIsReplayed(t *testing.T) {
	runFleetTest(t, func(_ *testing.T, f *fleet) {
		f.alertmanager.isDown.Store(true)
		consumer, sender := f.startPod(), f.startPod()
		sender.sendPoints(f.generateHistory("db"), f.generateBreach("db"), f.generateRecovery("db"))
		advanceTime(2 * time.Second)
		f.rewriteFields(f.dumpKeys(isRecordKey), eraseValue)
		consumer.kill()
		f.alertmanager.isDown.Store(false)
		advanceTime(time.Minute)
		f.expectNotified("+db", "-db")
	})
}

func TestEventDeliveredAfterArchivalReopensNothing(t *testing.T) {
	runFleetTest(t, func(_ *testing.T, f *fleet) {
		a := f.startPod()
		a.sendPoints(f.generateHistory("db"), f.generateBreach("db"))
		pointers := f.dumpKeys(isOutboxKey)
		f.rewriteFields(pointers, eraseValue)
		advanceTime(time.Minute)
		a.sendPoints(f.generateRecovery("db"))
		advanceTime(8 * time.Minute)
		f.expectNotified("+db", "-db")
		f.rewriteFields(pointers, keepValue)
		a.expectFiring()
		advanceTime(time.Minute)
		f.expectNotified()
	})
}

func TestEventSurvivesLongOutageOfEveryPod(t *testing.T) {
	runFleetTest(t, func(_ *testing.T, f *fleet) {
		a := f.startPod()
		a.sendPoints(f.generateHistory("db"), f.generateBreach("db"), f.generateRecovery("db"))
		a.kill()
		advanceTime(time.Hour)
		f.expectNotified()
		f.startPod()
		advanceTime(time.Minute)
		f.expectNotified("+db", "-db")
	})
}
