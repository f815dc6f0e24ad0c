package cli

import (
	"errors"
	"os"

	"github.com/alecthomas/kong"

	"github.com/anomalyd/anomalyd/internal/config"
)

// loadConfig reads the files that --config and --rules-directory name, before kong resolves any flag.
func loadConfig(ctx *kong.Context) (*config.File, error) {
	file, err := config.LoadWithDirectory(getUnresolvedFlag(ctx, "config"), getUnresolvedFlag(ctx, config.RulesDirectoryKey), serveFlags(ctx)...)
	// serve isolates an invalid team file. detect would report results that ignore it.
	if command := ctx.Selected(); err == nil && command != nil && command.Name == "detect" {
		err = errors.Join(file.Errors()...)
	}
	return file, err
}

// getUnresolvedFlag returns a string flag's value from the command line, or else from the environment.
func getUnresolvedFlag(ctx *kong.Context, name string) string {
	value := os.Getenv(config.EnvName(name))
	for _, step := range ctx.Path {
		if step.Flag != nil && step.Flag.Name == name {
			value = ctx.FlagValue(step.Flag).(string)
		}
	}
	return value
}
