//go:build linux

package chaos

import (
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/anomalyd/anomalyd/internal/testenv"
)

func TestFaultsOnTheEmbeddedStore(t *testing.T) {
	t.Parallel()
	dir, kills := t.TempDir(), getRepeatCount(5, 50)
	r := newEnvironment(t, 1, "--data-dir", dir)
	f, pod := r.newFleet(t, kills+3), r.pods[0]
	for range kills {
		f.round(func() {
			sleepUntilMidBatch()
			pod.Restart()
		})
	}

	// A limit on file size fails writes as a full disk does, and needs no privilege. It leaves room for the log.
	limitFiles := func(bytes uint64) {
		must(t, unix.Prlimit(pod.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil))
	}
	f.round(func() {
		limitFiles(16 << 10)
		r.expectRetryable(t, "disk full")
		must(t, checkContains(pod.Output(), "file too large"))
		limitFiles(unix.RLIM_INFINITY)
	})

	f.round(func() {
		output, _ := exec.Command(testenv.BuildBinary(t), "serve", "--data-dir", dir, "--grpc-listen", "127.0.0.1:0", "--http-listen", "127.0.0.1:0").CombinedOutput()
		must(t, checkContains(string(output), "in use by another process"))
	})
	f.finish()
}
