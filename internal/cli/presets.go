package cli

import (
	"fmt"
	"strings"

	"github.com/anomalyd/anomalyd/internal/config"
)

type presetsCmd struct {
	Name string `arg:"" optional:"" help:"The preset to print (default: list them)."`
}

func (c *presetsCmd) Run(streams *console) error {
	if c.Name != "" {
		content, err := config.ReadPreset(c.Name)
		if err != nil {
			return usageError{err}
		}
		_, err = streams.out.Write(content)
		return err
	}
	for _, name := range config.PresetNames() {
		content, err := config.ReadPreset(name)
		if err != nil {
			return err
		}
		summary, _, _ := strings.Cut(strings.TrimPrefix(string(content), "# "), "\n")
		if _, err := fmt.Fprintf(streams.out, "%-12s%s\n", name, summary); err != nil {
			return err
		}
	}
	return nil
}
