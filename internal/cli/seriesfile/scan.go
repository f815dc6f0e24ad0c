package seriesfile

import "errors"

// sampleStride is prime, so that the sample does not follow one series of an interleaved file.
const sampleStride = 31

var errNotMonotonic = errors.New("a sampled row is older than an earlier one")

// scanForDisorder reads the whole input again, and reports whether it is unordered. A sample of the lines
// suffices if its times never decrease. Otherwise, as for one series after another, it parses every line.
func scanForDisorder(options Options) bool {
	options.Order, options.Note = OrderInput, nil
	sampler := NewReader(options, nil)
	sampler.out.isSampling = true
	if sampler.Read(options.Reopen()) == nil {
		return false
	}
	scanner := NewReader(options, nil)
	_ = scanner.Read(options.Reopen()) // the first reader reports the same error when it gets there
	return scanner.out.needsSort()
}

// skipsLine reports whether a sampling scanner ignores the line with this number.
func (r *Reader) skipsLine(number int) bool {
	return r.out.isSampling && number%sampleStride != 0
}
