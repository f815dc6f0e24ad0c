package server

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// timerSlack is how late Linux may wake a sleeping thread. Each time a pod turns busy, Go's monitor thread
// polls every 20 µs, which at the usual slack of 50 µs takes about 7% of the pod's CPU.
const timerSlack = 250 * time.Microsecond

// RelaxTimers gives the whole process that slack. It does nothing in a binary that is linked with cgo,
// where Go cannot reach every thread.
func RelaxTimers() {
	_, _, _ = syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, uintptr(timerSlack.Nanoseconds()), 0)
}
