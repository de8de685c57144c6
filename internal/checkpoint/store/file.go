package store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/steps/document"
)

// FileStore keeps records in a local file, one JSON document for each component.
// A write replaces the file atomically.
type FileStore struct {
	path string
	name steps.Component
}

// NewFileStore makes a store.
func NewFileStore(path string, name steps.Component) *FileStore {
	// Renaming over a link would part it from the file that other runners use.
	if info, err := os.Lstat(path); err == nil && info.Mode()&fs.ModeSymlink != 0 {
		if target, err := filepath.EvalSymlinks(path); err == nil {
			path = target
		}
	}
	return &FileStore{path: path, name: name}
}

func (s *FileStore) String() string { return "state file " + s.path }

// entry is one component's part of the file.
type entry struct {
	Name steps.Component
	data []byte
}

func (d entry) revision() Revision {
	sum := sha256.Sum256(d.data)
	return Revision(hex.EncodeToString(sum[:]))
}

var (
	// recordStart is how Encode begins a line.
	recordStart = []byte("\n{\"format\":")
	nameField   = regexp.MustCompile(`"name": ?"([a-z0-9.-]+)"`)
)

// entries splits the file. Damaged text from which no name can be read may be anyone's
// record, so it is handed to this store's component, to fail there as corrupt.
func (s *FileStore) entries() ([]entry, error) {
	data, err := os.ReadFile(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	text, err := document.Text(data)
	if err != nil {
		return nil, err
	}
	var entries []entry
	rest := bytes.TrimSpace(text)
	// An empty file is one damaged entry.
	for len(rest) > 0 || entries == nil {
		var d entry
		decoder := json.NewDecoder(bytes.NewReader(rest))
		err := decoder.Decode(&d)
		end := int(decoder.InputOffset())
		if err != nil || d.Name == "" {
			end = bytes.Index(rest, recordStart)
			if end < 0 {
				end = len(rest)
			}
			d.Name = s.name
			if nameField.Match(rest[:end]) {
				d.Name = steps.Component(nameField.FindSubmatch(rest[:end])[1])
			}
		}
		d.data = rest[:end]
		rest = bytes.TrimSpace(rest[end:])
		entries = append(entries, d)
	}
	return entries, nil
}

func (s *FileStore) own(d entry) bool { return d.Name == s.name }

func (s *FileStore) fail(op Operation, err error) error {
	if err == nil {
		return nil
	}
	return &Error{Op: op, Where: s.String(), Cause: err}
}

// Load implements [Store].
func (s *FileStore) Load(context.Context) (Snapshot, error) {
	entries, err := s.entries()
	if err != nil {
		return Snapshot{}, s.fail(OpRead, err)
	}
	i := slices.IndexFunc(entries, s.own)
	if i < 0 {
		return Snapshot{Record: checkpoint.New(s.name)}, nil
	}
	r, err := decodeFor(s.name, entries[i].data)
	return Snapshot{Record: r, Revision: entries[i].revision()}, s.fail(OpRead, err)
}

// Save implements [Store].
func (s *FileStore) Save(ctx context.Context, r *checkpoint.Record, at Revision) (Revision, error) {
	revision, err := s.save(ctx, r, at)
	return revision, s.fail(OpWrite, err)
}

func (s *FileStore) save(ctx context.Context, r *checkpoint.Record, at Revision) (Revision, error) {
	data, err := checkpoint.Encode(r)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(s.path), 0o750); err != nil {
		return "", err
	}
	guard := flock.New(s.path + ".lock")
	if _, err := guard.TryLockContext(ctx, 2*time.Millisecond); err != nil {
		return "", err
	}
	defer guard.Close()

	entries, err := s.entries()
	if err != nil {
		return "", err
	}
	var current Revision
	i := slices.IndexFunc(entries, s.own)
	if i >= 0 {
		current = entries[i].revision()
	} else {
		i = len(entries)
		entries = append(entries, entry{})
	}
	if current != at {
		return "", ErrConflict
	}
	saved := entry{Name: s.name, data: bytes.TrimSpace(data)}
	entries[i] = saved
	var file []byte
	for _, d := range entries {
		file = append(append(file, d.data...), '\n')
	}
	return saved.revision(), renameio.WriteFile(s.path, file, 0o644, renameio.WithTempDir(filepath.Dir(s.path)))
}

// List implements [Store].
func (s *FileStore) List(context.Context) ([]Listed, error) {
	entries, err := s.entries()
	if err != nil {
		return nil, s.fail(OpList, err)
	}
	var all []Listed
	for _, d := range entries {
		r, err := decodeFor(d.Name, d.data)
		all = append(all, Listed{Name: d.Name, Snapshot: Snapshot{Record: r, Revision: d.revision()}, Err: s.fail(OpRead, err)})
	}
	slices.SortFunc(all, func(a, b Listed) int { return cmp.Compare(a.Name, b.Name) })
	return all, nil
}

// KeepLog stores a failed step's last lines beside the state file, for its owner alone.
func (s *FileStore) KeepLog(_ context.Context, _ steps.ID, tail []byte) error {
	// A file that is there already would keep its mode.
	if err := os.Remove(s.logPath()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.WriteFile(s.logPath(), tail, 0o600)
}

// KeptLog reads what KeepLog stored.
func (s *FileStore) KeptLog(context.Context) ([]byte, error) { return os.ReadFile(s.logPath()) }

func (s *FileStore) logPath() string { return s.path + "." + string(s.name) + ".log" }
