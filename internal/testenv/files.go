package testenv

import (
	"encoding/csv"
	"errors"
	"os"
	"path/filepath"
	"strconv"
)

// SeriesFile is a CSV file with a header, Unix seconds in its first column and values in its second.
type SeriesFile struct {
	Path    string
	TimesMs []int64
	Values  []float64
}

// ReadSeriesFiles reads every CSV file in a folder, in order of name.
func ReadSeriesFiles(t T, dir string) (files []SeriesFile) {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(dir, "*.csv"))
	for _, path := range paths {
		file, err := readSeriesFile(path)
		if err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		files = append(files, file)
	}
	return files
}

func readSeriesFile(path string) (SeriesFile, error) {
	file := SeriesFile{Path: path}
	text, err := os.Open(path)
	if err != nil {
		return file, err
	}
	defer text.Close()
	rows, err := csv.NewReader(text).ReadAll()
	for i := 1; err == nil && i < len(rows); i++ {
		seconds, timeErr := strconv.ParseInt(rows[i][0], 10, 64)
		value, valueErr := strconv.ParseFloat(rows[i][1], 64)
		file.TimesMs, file.Values, err = append(file.TimesMs, seconds*1000), append(file.Values, value), errors.Join(timeErr, valueErr)
	}
	return file, err
}
