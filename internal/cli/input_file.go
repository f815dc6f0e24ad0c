package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/anomalyd/anomalyd/internal/cli/replay"
	"github.com/anomalyd/anomalyd/internal/cli/seriesfile"
)

// inputFile is a file or standard input. A regular file can be read more than once.
type inputFile struct {
	name   string
	stream io.Reader
	// region is the unread part of a regular file, or nil.
	region *io.SectionReader
	close  func()
}

// openInput opens a file, or for "" and "-" standard input.
func (c *console) openInput(path string) (*inputFile, error) {
	input := &inputFile{name: "standard input", stream: c.in, close: func() {}}
	if path == "" && isTerminal(c.in) {
		return nil, usagef("name a file, or pipe one in; --help has examples")
	}
	if path != "" && path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		input = &inputFile{name: path, stream: file, close: func() { _ = file.Close() }}
	}
	if file, ok := input.stream.(*os.File); ok {
		info, statErr := file.Stat()
		offset, seekErr := file.Seek(0, io.SeekCurrent)
		if statErr == nil && seekErr == nil && info.Mode().IsRegular() && info.Size() > offset {
			input.region = io.NewSectionReader(file, offset, info.Size()-offset)
		}
	}
	return input, nil
}

// newReader returns the input from its start, if it is a regular file.
func (f *inputFile) newReader() io.Reader {
	if f.region == nil {
		return f.stream
	}
	return io.NewSectionReader(f.region, 0, f.region.Size())
}

// addOrderScan makes the reader check the order of all of a regular file before it delivers a row.
func (f *inputFile) addOrderScan(options seriesfile.Options) seriesfile.Options {
	if f.region != nil {
		options.Reopen = f.newReader
	}
	return options
}

// newSource returns the rows of the input.
func (c *console) newSource(file *inputFile, options seriesfile.Options, showProgress bool) replay.Source {
	return func(emit func([]seriesfile.Row) error) error {
		input := file.newReader()
		if showProgress && isTerminal(c.err) {
			size := int64(-1)
			if file.region != nil {
				size = file.region.Size()
			}
			bar := c.progressBar(size, "reading", progressbar.OptionShowBytes(true))
			defer bar.Finish() //nolint:errcheck // a failure to draw affects no result
			input = io.TeeReader(input, bar)
		}
		var emitErr error // not caused by the file, so it gets no file name
		err := seriesfile.Read(input, options, func(rows []seriesfile.Row) error {
			emitErr = emit(rows)
			return emitErr
		})
		if err != nil && emitErr == nil {
			return fmt.Errorf("%s: %w", file.name, err)
		}
		return emitErr
	}
}

// openFile returns the rows of a file, or for "" and "-" those of standard input.
func (c *console) openFile(path string, options seriesfile.Options, showProgress bool) replay.Source {
	return func(emit func([]seriesfile.Row) error) error {
		input, err := c.openInput(path)
		if err != nil {
			return err
		}
		defer input.close()
		return c.newSource(input, input.addOrderScan(options), showProgress)(emit)
	}
}

// openFiles returns the rows of one file after another, for a consumer that sorts them itself.
func (c *console) openFiles(paths []string, options seriesfile.Options) replay.Source {
	// In another zone, the order of the rows resolves the hour that repeats when daylight saving time ends.
	if options.Zone == time.UTC {
		options.Order = seriesfile.OrderInput
	}
	if len(paths) == 0 {
		paths = []string{""}
	}
	return func(emit func([]seriesfile.Row) error) (unreadable error) {
		for _, path := range paths {
			err := c.openFile(path, options, true)(emit)
			if !seriesfile.ReadToEnd(err) {
				return err
			}
			if _, isUnreadable := errors.AsType[*seriesfile.UnreadableError](err); isUnreadable {
				unreadable = errors.Join(unreadable, err)
			}
		}
		return unreadable
	}
}

// named rejects series without a name, which a service would merge with those of the next such file.
func named(source replay.Source) replay.Source {
	return func(emit func([]seriesfile.Row) error) error {
		return source(func(rows []seriesfile.Row) error {
			for _, row := range rows {
				if missing := row.Series.Unnamed; missing != "" {
					return fmt.Errorf("the input names no %s: pass --%[1]s", missing)
				}
			}
			return emit(rows)
		})
	}
}
