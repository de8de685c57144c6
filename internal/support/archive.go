package support

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/step-upgrade/step/internal/steps"
)

// This file writes and reads a report, which is a gzipped tar.

const (
	format = 1
	// maxBytes is the limit on all that a report unpacks to.
	maxBytes = 64 << 20

	factsFile       = "report.json"
	logFile         = "log.txt"
	recordsFolder   = "records/"
	inventoryFolder = "inventory/"
)

// Report is one in memory.
type Report struct {
	Facts
	// Records are the component's own and those of its peers, as they are stored.
	Records map[steps.Component][]byte
	// Inventory has the pages of the component's.
	Inventory map[int]string
	// Log is nil unless it was asked for.
	Log []byte
	// Path is where it was read from.
	Path string
}

// Save writes the file whole, or not at all. It replaces nothing but another report.
func (r *Report) Save(path string) error {
	if info, err := os.Stat(path); err == nil && info.Size() > 0 {
		if _, err := Open(path); err != nil {
			return fmt.Errorf("%s is there already, and is no report; give another name", path)
		}
	}
	r.Format = format
	facts, err := json.MarshalIndent(r.Facts, "", "  ")
	if err != nil {
		return err
	}
	files := map[string][]byte{factsFile: append(facts, '\n')}
	for name, record := range r.Records {
		files[recordsFolder+string(name)+".json"] = record
	}
	for number, page := range r.Inventory {
		files[fmt.Sprintf("%s%d.jsonl", inventoryFolder, number)] = []byte(page)
	}
	if r.Log != nil {
		files[logFile] = r.Log
	}

	var out bytes.Buffer
	compressed := gzip.NewWriter(&out)
	w := tar.NewWriter(compressed)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		err = w.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(files[name])), ModTime: r.Made})
		if err == nil {
			_, err = w.Write(files[name])
		}
		if err != nil {
			return err
		}
	}
	if err := errors.Join(w.Close(), compressed.Close()); err != nil {
		return err
	}
	if err := renameio.WriteFile(path, out.Bytes(), 0o600, renameio.WithTempDir(filepath.Dir(path))); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

// Open reads a report, but for its inventory, which is for people.
func Open(path string) (*Report, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	files, err := unpack(file)
	if err != nil {
		return nil, fmt.Errorf("%s is no report, or is damaged: %w", path, err)
	}
	r := &Report{Records: map[steps.Component][]byte{}, Log: files[logFile], Path: path}
	for name, content := range files {
		if record, isRecord := strings.CutPrefix(name, recordsFolder); isRecord {
			r.Records[steps.Component(strings.TrimSuffix(record, ".json"))] = content
		}
	}
	err = json.Unmarshal(files[factsFile], &r.Facts)
	switch {
	case r.Format > format:
		return nil, fmt.Errorf("%s has format %d, and this version of step reads up to format %d; use a newer step", path, r.Format, format)
	case err != nil || r.Records[r.Name] == nil:
		return nil, fmt.Errorf("%s is no report, as it lacks %s or its record", path, factsFile)
	}
	return r, nil
}

func unpack(file io.Reader) (map[string][]byte, error) {
	plain, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	// All is read first, as only the end of the stream shows that it is whole.
	data, err := io.ReadAll(io.LimitReader(plain, maxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxBytes {
		return nil, errors.New("it unpacks to more than the limit of 64 MiB")
	}
	files := map[string][]byte{}
	for entries := tar.NewReader(bytes.NewReader(data)); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		}
		if err == nil && header.Typeflag == tar.TypeReg && header.Size <= int64(len(data)) {
			files[path.Clean(header.Name)], err = io.ReadAll(entries)
		}
		if err != nil {
			return nil, err
		}
	}
}
