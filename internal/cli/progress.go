package cli

import (
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// progressBar draws on standard error if that is a terminal, and erases the bar when it finishes. A total of -1 is unknown.
func (c *console) progressBar(total int64, description string, options ...progressbar.Option) *progressbar.ProgressBar {
	out := io.Discard
	if isTerminal(c.err) {
		out = c.err
	}
	if total == 0 {
		total = -1
	}
	return progressbar.NewOptions64(total, append(options,
		progressbar.OptionSetWriter(out), progressbar.OptionSetDescription(description), progressbar.OptionShowCount(),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionClearOnFinish())...)
}
