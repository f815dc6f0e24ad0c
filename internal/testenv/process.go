// Package testenv starts real programs for tests and benchmarks: Redis, a Redis cluster and anomalyd itself.
package testenv

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

// patience bounds every wait. It is long because tests must pass on a loaded machine.
const patience = 90 * time.Second

// T is the part of testing.TB that this package needs, so that benchmark programs can use it too.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Logf(format string, args ...any)
	Failed() bool
	Cleanup(func())
	TempDir() string
}

// GetRoot returns the repository's top folder.
func GetRoot() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Dir(filepath.Dir(filepath.Dir(file)))
}

// FindProgram returns the path of a program, which scripts/tool installs under .tools if the machine lacks it.
func FindProgram(t T, name string) string {
	t.Helper()
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	command := exec.Command(filepath.Join(GetRoot(), "scripts", "tool"), name)
	var problem strings.Builder
	command.Stderr = &problem
	path, err := command.Output()
	if err != nil {
		t.Fatalf("get %s: %v\n%s", name, err, &problem)
	}
	return strings.TrimSpace(string(path))
}

var portsTaken sync.Map

// FindFreeAddress returns a loopback address that nothing listens on. Its port is below the range
// that the kernel gives to outgoing connections, so it stays free while a server restarts.
func FindFreeAddress(t T) string {
	t.Helper()
	const firstPort, ports = 10000, 22000
	var err error
	for range 1000 {
		address := fmt.Sprintf("127.0.0.1:%d", firstPort+rand.IntN(ports))
		if _, taken := portsTaken.LoadOrStore(address, true); taken {
			continue
		}
		var listener net.Listener
		if listener, err = net.Listen("tcp", address); err == nil {
			listener.Close()
			return address
		}
	}
	t.Fatalf("no free port: %v", err)
	return ""
}

// WaitUntil waits until check returns nil.
func WaitUntil(t T, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waiting for %s: %v", what, err)
		}
		time.Sleep(pause)
	}
}

// Process is a program that runs until the test ends. Its output is shown if the test fails.
type Process struct {
	t       T
	path    string
	args    []string
	logPath string
	command *exec.Cmd
	exited  chan struct{}
}

// Start runs a program.
func Start(t T, path string, args ...string) *Process {
	t.Helper()
	p := &Process{t: t, path: path, args: args, logPath: filepath.Join(t.TempDir(), "output")}
	p.Restart()
	t.Cleanup(func() {
		p.Kill()
		if output := p.Output(); t.Failed() {
			const shownBytes = 4000
			t.Logf("%s said:\n%s", filepath.Base(path), output[max(0, len(output)-shownBytes):])
		}
	})
	return p
}

// Restart runs the program again with the same arguments, killing it first if need be.
func (p *Process) Restart() {
	p.t.Helper()
	p.Kill()
	log, err := os.OpenFile(p.logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		p.t.Fatalf("%v", err)
	}
	defer log.Close()
	command, exited := exec.Command(p.path, p.args...), make(chan struct{})
	command.Dir, command.Stdout, command.Stderr = filepath.Dir(p.logPath), log, log
	if err := command.Start(); err != nil {
		p.t.Fatalf("start %s: %v", p.path, err)
	}
	p.command, p.exited = command, exited
	go func() {
		_ = command.Wait() // the outcome is read from ProcessState
		close(exited)
	}()
}

// PID returns the process's id.
func (p *Process) PID() int {
	return p.command.Process.Pid
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal os.Signal) {
	_ = p.command.Process.Signal(signal)
}

// Kill ends the process as kill -9 does, and waits for it.
func (p *Process) Kill() {
	if p.command != nil {
		p.Signal(syscall.SIGKILL)
		<-p.exited
	}
}

// Stop asks the process to shut down, and returns its exit code.
func (p *Process) Stop() int {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("%s did not stop", p.path)
	}
	return p.command.ProcessState.ExitCode()
}

// Output returns all that the process has printed.
func (p *Process) Output() string {
	output, _ := os.ReadFile(p.logPath)
	return string(output)
}

// waitUntilReady waits until check returns nil, and fails at once if the process ends first.
func (p *Process) waitUntilReady(check func() error) {
	p.t.Helper()
	WaitUntil(p.t, filepath.Base(p.path)+" to be ready", func() error {
		select {
		case <-p.exited:
			p.t.Fatalf("%s ended: %s", p.path, p.command.ProcessState)
		default:
		}
		return check()
	})
}
