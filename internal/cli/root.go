// Package cli defines the commands of anomalyd: their flags, and the wiring of the service.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/alecthomas/kong"

	"github.com/anomalyd/anomalyd/internal/config"
)

const description = `Learns what each metric normally does, and says when it does something else.

Every flag is also an environment variable: --state-ttl is ANOMALYD_STATE_TTL.`

// Exit codes.
const (
	exitFailure     = 1
	exitUsage       = 2
	exitInterrupted = 130
)

// usageError is a fault in the command line that shows only once the command runs.
type usageError struct{ error }

func usagef(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

// console is the standard streams, which a command's Run may ask for.
type console struct {
	in       io.Reader
	out, err io.Writer
}

type root struct {
	Serve       serveCmd       `cmd:"" help:"Run the service."`
	Detect      detectCmd      `cmd:"" help:"Find anomalies in a file or a PromQL query, with no server."`
	Send        sendCmd        `cmd:"" help:"Send a file's points to a running service."`
	Backfill    backfillCmd    `cmd:"" help:"Train a running service on history from Prometheus or from files."`
	Top         topCmd         `cmd:"" help:"List the noisiest resources."`
	Alerts      alertsCmd      `cmd:"" help:"List firing and past alerts."`
	Incidents   incidentsCmd   `cmd:"" help:"List incidents and their suspects."`
	Series      seriesCmd      `cmd:"" help:"List or search series."`
	State       stateCmd       `cmd:"" help:"Show, export or import what is in a store."`
	Capacity    capacityCmd    `cmd:"" help:"Estimate the Redis memory and the cores that a fleet needs."`
	CheckConfig checkConfigCmd `cmd:"" help:"Check a configuration file, and show what it says about a series."`
	Presets     presetsCmd     `cmd:"" help:"List the presets, or print one as YAML."`
	Version     versionCmd     `cmd:"" help:"Print the version."`

	Config         string           `short:"c" placeholder:"FILE" help:"YAML file with rules, maintenance windows and any flag of serve."`
	RulesDirectory string           `placeholder:"DIR" help:"Directory with one YAML file per team: scope, rules, queries and maintenance windows."`
	VersionFlag    kong.VersionFlag `name:"version" hidden:""`
}

// BeforeResolve loads the configuration, for the flags and for any Run that asks for a *config.File.
func (*root) BeforeResolve(ctx *kong.Context) error {
	file, err := loadConfig(ctx)
	if err != nil {
		return err
	}
	ctx.AddResolver(file.Resolver())
	ctx.Bind(file)
	return nil
}

// serveFlags are the keys of the configuration file. Another command's flag of the same name shares the key.
func serveFlags(ctx *kong.Context) []*kong.Flag {
	for _, command := range ctx.Model.Children {
		if command.Name == "serve" {
			return command.Flags
		}
	}
	return nil
}

// Run executes one command line, and returns the exit code.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	streams := &console{stdin, stdout, stderr}
	parser := kong.Must(&root{},
		kong.Name("anomalyd"), kong.Description(description), kong.Vars{"version": versionLine()},
		kong.Writers(streams.out, streams.err), kong.ConfigureHelp(kong.HelpOptions{Compact: true, FlagsLast: true}),
		kong.WithHyphenPrefixedParameters(true), // --min -40
		config.NewDurationMapper(), kong.BindFor(ctx), kong.Bind(streams))
	if len(args) == 0 {
		args = []string{"--help"}
	} else if args[0] == "help" {
		args = append(args[1:], "--help")
	}
	command, err := parser.Parse(args)
	if err != nil {
		fmt.Fprintln(streams.err, "anomalyd:", err)
		return exitUsage
	}
	switch err := command.Run(); {
	case err == nil:
		return 0
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		return exitInterrupted
	default:
		fmt.Fprintln(streams.err, "anomalyd:", err)
		if errors.As(err, new(usageError)) {
			return exitUsage
		}
		return exitFailure
	}
}
