// Package harness is what the cost benchmarks share: real processes, their CPU time, and a fleet of mature series.
package harness

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Scope is a testenv.T for a program: what is started in it ends with it.
type Scope struct {
	failed   bool
	cleanups []func()
}

// Run calls body and cleans up after it. It ends the program if body failed.
func Run(body func(*Scope)) {
	if !run(body) {
		os.Exit(1)
	}
}

// Run calls body in a scope of its own, and ends this one too if body failed.
func (s *Scope) Run(body func(*Scope)) {
	if !run(body) {
		s.failed = true
		runtime.Goexit()
	}
}

func run(body func(*Scope)) (ok bool) {
	scope, done := &Scope{}, make(chan struct{})
	go func() {
		defer close(done)
		defer func() {
			for _, cleanup := range slices.Backward(scope.cleanups) {
				cleanup()
			}
		}()
		body(scope)
	}()
	<-done
	return !scope.failed
}

func (*Scope) Helper()                         {}
func (*Scope) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
func (s *Scope) Failed() bool                  { return s.failed }
func (s *Scope) Cleanup(cleanup func())        { s.cleanups = append(s.cleanups, cleanup) }

func (s *Scope) Fatalf(format string, args ...any) {
	s.Logf(format, args...)
	s.failed = true
	runtime.Goexit()
}

func (s *Scope) TempDir() string {
	dir, err := os.MkdirTemp("", "anomalyd-bench-")
	s.Must(err)
	s.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

// Must ends the scope if there is an error.
func (s *Scope) Must(err error) {
	if err != nil {
		s.Fatalf("%v", err)
	}
}

// CPU returns the user and system time that these processes have used so far. It needs Linux.
func (s *Scope) CPU(pids ...int) (total time.Duration) {
	for _, pid := range pids {
		var used unix.Timespec
		s.Must(unix.ClockGettime(int32(^pid<<3|2), &used)) // what clock_getcpuclockid gives
		total += time.Duration(used.Nano())
	}
	return total
}
