package detect

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/anomalyd/anomalyd/internal/compress"
	"github.com/anomalyd/anomalyd/internal/series"
)

// ModelVersion is the first byte of each stored part. Sections follow it: id | version | length | bytes.
const ModelVersion = 2

// The decoders wrap these.
var (
	ErrCorrupt     = errors.New("corrupt state")
	ErrNewerFormat = errors.New("state is in a newer format")
)

// The ids of the sections. Each stage has its own, so that one can change without resetting the others.
const (
	inputSection = 1 + iota
	forecastSection
	bandSection
	detectorsSection
	alertSection
	verdictSection
	feedbackSection
	sectionLimit
)

// sectionVersion is the version of every section so far.
const sectionVersion = 1

// getHotSections returns the memory of each hot section, by id.
func (s *Series) getHotSections() [feedbackSection][]byte {
	return [...][]byte{
		inputSection: compress.Bytes(&s.input), forecastSection: s.model.GetHotBytes(), bandSection: compress.Bytes(&s.band),
		detectorsSection: compress.Bytes(&s.detectors), alertSection: compress.Bytes(&s.alert), verdictSection: compress.Bytes(&s.last),
	}
}

// appendSection appends a section without its trailing zeros, which decoding restores.
func appendSection(dst []byte, id byte, body []byte) []byte {
	for len(body) >= 8 && binary.LittleEndian.Uint64(body[len(body)-8:]) == 0 {
		body = body[:len(body)-8]
	}
	for len(body) > 0 && body[len(body)-1] == 0 {
		body = body[:len(body)-1]
	}
	return append(binary.AppendUvarint(append(dst, id, sectionVersion), uint64(len(body))), body...)
}

// cutSections returns the body of each section of a part, by id.
func cutSections(part []byte) (bodies [sectionLimit][]byte, err error) {
	switch {
	case len(part) == 0 || part[0] < ModelVersion:
		return bodies, fmt.Errorf("%w: %d bytes have no version", ErrCorrupt, len(part))
	case part[0] > ModelVersion:
		return bodies, fmt.Errorf("%w: version %d, and this build reads up to %d", ErrNewerFormat, part[0], ModelVersion)
	}
	for rest := part[1:]; len(rest) > 0; {
		length, size := binary.Uvarint(rest[min(2, len(rest)):])
		if size <= 0 || length > uint64(len(rest)-2-size) || rest[0] == 0 || rest[1] == 0 {
			return bodies, fmt.Errorf("%w: invalid section header at byte %d", ErrCorrupt, len(part)-len(rest))
		}
		if rest[0] >= sectionLimit || rest[1] > sectionVersion {
			return bodies, fmt.Errorf("%w: section %d has version %d", ErrNewerFormat, rest[0], rest[1])
		}
		bodies[rest[0]], rest = rest[2+size:][:length], rest[2+size+int(length):]
	}
	return bodies, nil
}

// fillSection copies body into memory, and restores its trailing zeros.
func fillSection(memory, body []byte) error {
	if len(body) > len(memory) {
		return fmt.Errorf("%w: a section has %d bytes, and at most %d are expected", ErrCorrupt, len(body), len(memory))
	}
	clear(memory[copy(memory, body):])
	return nil
}

// AppendHot appends the part of the state that every point changes.
func (s *Series) AppendHot(dst []byte) []byte {
	dst = append(dst, ModelVersion)
	for id, memory := range s.getHotSections() {
		if memory != nil {
			dst = appendSection(dst, byte(id), memory)
		}
	}
	return dst
}

// DecodeHot restores the hot part. The cold part is then not loaded. After an error, s needs a Reset.
func (s *Series) DecodeHot(b []byte) error {
	s.coldLoaded, s.coldChanged = false, false
	if len(b) > 0 && b[0] == 1 {
		if err := s.migrateHot(b); err != nil {
			return err
		}
		return s.checkHot()
	}
	bodies, err := cutSections(b)
	if err != nil {
		return err
	}
	if bodies[verdictSection] == nil {
		return fmt.Errorf("%w: the hot part lacks its last section", ErrCorrupt)
	}
	for id, memory := range s.getHotSections() {
		if err := fillSection(memory, bodies[id]); err != nil {
			return err
		}
	}
	return s.checkHot()
}

// checkHot checks what is reported as it is stored. Everything else is clamped on its way to a verdict.
func (s *Series) checkHot() error {
	if err := s.model.CheckHot(); err != nil {
		return fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	isFinite := func(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }
	band, episode := &s.last.band, &s.alert.episode
	isValid := s.input.kind <= series.KindMean && s.last.cause < causeCount && episode.cause < causeCount && s.input.timeMs >= 0 &&
		isFinite(s.input.value) && isFinite(s.input.count) && isFinite(s.last.rate) && (!episode.has(isFiring) || episode.cause != noCause) &&
		(!s.band.isReady() || s.model.IsInitialized())
	if s.last.flags&hasBand != 0 {
		isValid = isValid && s.last.flags&noObservation == 0 && isFinite(band.Upper-band.Lower) && band.Lower <= band.Expected && band.Expected <= band.Upper
	}
	if !isValid {
		return fmt.Errorf("%w: the last point or its verdict is impossible", ErrCorrupt)
	}
	return nil
}

func (m *maxima) getArrays() (arrays [statisticCount]compress.Array) {
	for statistic := range arrays {
		arrays[statistic].Values = m.values[statistic][:m.blockCount]
	}
	return arrays
}

// AppendCold appends the rest of the state.
func (s *Series) AppendCold(dst []byte) []byte {
	appendWhole := func(id byte) {
		dst = append(binary.AppendUvarint(append(dst, id, sectionVersion), uint64(len(s.scratch))), s.scratch...)
	}
	dst = append(dst, ModelVersion)
	s.scratch = s.model.AppendCold(s.scratch[:0])
	appendWhole(forecastSection)
	arrays := s.maxima.getArrays()
	s.scratch = s.packer.Append(append(s.scratch[:0], byte(s.maxima.blockCount)), arrays[:])
	appendWhole(bandSection)
	dst = appendSection(dst, detectorsSection, compress.Bytes(&s.drift))
	return appendSection(dst, feedbackSection, compress.Bytes(&s.feedback))
}

// DecodeCold restores the cold part, after DecodeHot. After an error, s needs ForgetCold.
func (s *Series) DecodeCold(b []byte) error {
	if len(b) > 0 && b[0] == 1 {
		return s.migrateCold(b)
	}
	bodies, err := cutSections(b)
	if err != nil {
		return err
	}
	maxima := bodies[bandSection]
	if len(maxima) == 0 || maxima[0] > maxBlocks || bodies[feedbackSection] == nil {
		return fmt.Errorf("%w: the cold part lacks its last section or a valid block count", ErrCorrupt)
	}
	s.maxima.blockCount = int(maxima[0])
	arrays := s.maxima.getArrays()
	if err := errors.Join(s.model.DecodeCold(bodies[forecastSection]), s.packer.Decode(maxima[1:], arrays[:]),
		fillSection(compress.Bytes(&s.drift), bodies[detectorsSection]), fillSection(compress.Bytes(&s.feedback), bodies[feedbackSection])); err != nil {
		return fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	s.coldLoaded, s.coldChanged = true, false
	return nil
}

// IsColdChanged reports whether the cold part has changed since Reset or DecodeCold.
func (s *Series) IsColdChanged() bool { return s.coldChanged }

// GetRawSize returns the size before compression of the hot part and, if it is loaded, the cold part.
func (s *Series) GetRawSize() (size int) {
	for _, memory := range s.getHotSections() {
		size += len(memory)
	}
	if s.coldLoaded {
		size += s.model.GetRawColdSize() + 2*statisticCount*s.maxima.blockCount + len(compress.Bytes(&s.drift))
	}
	return size
}
