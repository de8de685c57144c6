package support

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/steps"
)

// Store gives a report's records as those of a cluster, for the commands that only read.
type Store struct {
	Report *Report
	Name   steps.Component
}

var errReadOnly = errors.New("a report cannot be changed")

func (s Store) String() string { return "report " + s.Report.Path }

// Load implements [store.Store]. A lock is as old as it was when the report was made.
func (s Store) Load(context.Context) (store.Snapshot, error) {
	r := s.Report
	if r.Records[s.Name] == nil {
		return store.Snapshot{Record: checkpoint.New(s.Name)}, nil
	}
	record, err := checkpoint.Decode(r.Records[s.Name])
	if err != nil {
		return store.Snapshot{}, &store.Error{Op: store.OpRead, Where: s.String(), Cause: err}
	}
	snapshot := store.Snapshot{Record: record, Revision: "report"}
	if s.Name == r.Name && !r.Written.IsZero() {
		snapshot.Written = r.Written
		snapshot.Idle = r.Made.Sub(r.Written)
	}
	return snapshot, nil
}

// List implements [store.Store].
func (s Store) List(ctx context.Context) (all []store.Listed, _ error) {
	for _, name := range slices.Sorted(maps.Keys(s.Report.Records)) {
		snapshot, err := Store{Report: s.Report, Name: name}.Load(ctx)
		all = append(all, store.Listed{Name: name, Snapshot: snapshot, Err: err})
	}
	return all, nil
}

// Save implements [store.Store], and always fails.
func (s Store) Save(context.Context, *checkpoint.Record, store.Revision) (store.Revision, error) {
	return "", &store.Error{Op: store.OpWrite, Where: s.String(), Cause: errReadOnly}
}

// KeepLog implements [store.LogStore], and always fails.
func (Store) KeepLog(context.Context, steps.ID, []byte) error { return errReadOnly }

// KeptLog implements [store.LogStore].
func (s Store) KeptLog(context.Context) ([]byte, error) {
	if s.Report.Log == nil || s.Name != s.Report.Name {
		return nil, errors.New("the report was made without --log")
	}
	return s.Report.Log, nil
}
