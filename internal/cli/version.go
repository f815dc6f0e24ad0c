package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// version is set by the linker's -X flag, or else from what Go recorded at the build.
var version string

func init() {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		version = info.Main.Version
	}
}

func versionLine() string {
	return fmt.Sprintf("anomalyd %s (%s, %s/%s)", version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

type versionCmd struct{}

func (versionCmd) Run(streams *console) error {
	_, err := fmt.Fprintln(streams.out, versionLine())
	return err
}
