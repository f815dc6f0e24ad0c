// Package reference is the published design that anomalyd is measured against: one JSON model in Redis,
// whose training values are float16, byte-shuffled, compressed with zlib and written in Base64.
package reference

import (
	"bytes"
	"encoding/base64"
	"encoding/json/v2"
	"errors"

	"github.com/klauspost/compress/zlib"
	"github.com/x448/float16"
)

// Model is a series' stored state.
type Model struct {
	ModelVersion  int         `json:"modelVersion"`
	ConfigVersion int         `json:"configVersion"`
	LastTimestamp int64       `json:"lastTimestamp"`
	Algorithms    []Algorithm `json:"algorithms"`
}

// Algorithm is one algorithm's versioned training data.
type Algorithm struct {
	Name       string             `json:"name"`
	Version    int                `json:"version"`
	StepMs     int64              `json:"stepMs"`
	Parameters map[string]float64 `json:"parameters"`
	Values     string             `json:"values"`
}

// Codec turns values into text and back. It reuses its buffers and zlib's, as a careful
// implementation would. Its zero value is ready.
type Codec struct {
	writer     *zlib.Writer
	reader     zlibReader
	shuffled   bytes.Buffer
	compressed bytes.Buffer
	values     []float64
}

type zlibReader interface {
	zlib.Resetter
	Read([]byte) (int, error)
}

// Encode returns the values' text. Values past 65,504 become infinite.
func (c *Codec) Encode(values []float64) string {
	c.shuffled.Reset()
	c.shuffled.Grow(2 * len(values))
	shuffled := c.shuffled.AvailableBuffer()[:2*len(values)]
	for i, value := range values {
		bits := float16.Fromfloat32(float32(value)).Bits()
		shuffled[i], shuffled[len(values)+i] = byte(bits), byte(bits>>8)
	}
	c.compressed.Reset()
	if c.writer == nil {
		c.writer = zlib.NewWriter(&c.compressed)
	}
	c.writer.Reset(&c.compressed)
	_, _ = c.writer.Write(shuffled) // a bytes.Buffer takes everything
	_ = c.writer.Close()
	return base64.StdEncoding.EncodeToString(c.compressed.Bytes())
}

// Decode reverses Encode. The values are valid until the next call.
func (c *Codec) Decode(text string) ([]float64, error) {
	compressed, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil, err
	}
	if c.reader == nil {
		reader, err := zlib.NewReader(bytes.NewReader(compressed))
		if err != nil {
			return nil, err
		}
		c.reader = reader.(zlibReader)
	} else if err := c.reader.Reset(bytes.NewReader(compressed), nil); err != nil {
		return nil, err
	}
	c.shuffled.Reset()
	if _, err := c.shuffled.ReadFrom(c.reader); err != nil {
		return nil, err
	}
	shuffled, count := c.shuffled.Bytes(), c.shuffled.Len()/2
	c.values = c.values[:0]
	for i := range count {
		c.values = append(c.values, float64(float16.Frombits(uint16(shuffled[i])|uint16(shuffled[count+i])<<8).Float32()))
	}
	return c.values, nil
}

// NewModel returns the JSON of a model whose training data is this text.
func NewModel(values string, lastMs, stepMs int64) ([]byte, error) {
	return json.Marshal(Model{ModelVersion: 1, ConfigVersion: 1, LastTimestamp: lastMs, Algorithms: []Algorithm{
		{Name: "seasonal", Version: 1, StepMs: stepMs, Parameters: map[string]float64{"period": 86400, "width": 3}, Values: values},
	}})
}

// Update decodes a stored model, slides its values on by one point, and encodes it again.
func (c *Codec) Update(stored []byte, timeMs int64, value float64) ([]byte, error) {
	var model Model
	if err := json.Unmarshal(stored, &model); err != nil {
		return nil, err
	}
	for i := range model.Algorithms {
		values, err := c.Decode(model.Algorithms[i].Values)
		if err != nil || len(values) == 0 {
			return nil, errors.Join(errors.New("unreadable training data"), err)
		}
		model.Algorithms[i].Values = c.Encode(append(values[1:], value))
	}
	model.LastTimestamp = timeMs
	return json.Marshal(model)
}
