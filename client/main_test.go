package client_test

import (
	"log"
	"os"
	"slices"
	"testing"

	"github.com/anomalyd/anomalyd/internal/testenv"
)

// serviceAddress is that of the real service that the examples use.
var serviceAddress string

// mainT implements testenv.T outside a test.
type mainT struct{ cleanups []func() }

func (*mainT) Helper()                           {}
func (*mainT) Fatalf(format string, args ...any) { log.Panicf(format, args...) }
func (*mainT) Logf(format string, args ...any)   { log.Printf(format, args...) }
func (*mainT) Failed() bool                      { return false }
func (t *mainT) Cleanup(cleanup func())          { t.cleanups = append(t.cleanups, cleanup) }

func (t *mainT) TempDir() string {
	directory, err := os.MkdirTemp("", "anomalyd-client")
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(directory) })
	return directory
}

func TestMain(m *testing.M) {
	t := new(mainT)
	defer func() {
		for _, cleanup := range slices.Backward(t.cleanups) {
			cleanup()
		}
	}()
	config := testenv.WriteFile(t, "anomalyd.yaml", "rules: [{match: {metric: disk_percent}, hard-limit: {above: 95}}]")
	serviceAddress = testenv.StartPod(t, "--config", config).GRPCAddress
	m.Run()
}
