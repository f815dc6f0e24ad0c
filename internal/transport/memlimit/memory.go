package memlimit

import (
	"log/slog"
	"math"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// defaultMemory is what a pod plans for when nothing limits it.
const defaultMemory = 1 << 30

// SetMemoryLimit gives the garbage collector 90% of the container's limit, unless GOMEMLIMIT is set,
// and returns the bytes that the pod may plan for.
func SetMemoryLimit() int64 {
	if _, err := memlimit.Set(); err != nil {
		slog.Debug("no memory limit from a container", "error", err)
	}
	if limit := debug.SetMemoryLimit(-1); limit < math.MaxInt64 {
		return limit
	}
	return defaultMemory
}
