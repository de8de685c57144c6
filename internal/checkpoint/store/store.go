// Package store keeps records, in ConfigMaps or in a file.
package store

import (
	"context"
	"fmt"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
)

// Revision identifies one stored state of a record. It is empty when nothing is stored.
type Revision string

// Snapshot is a record as read.
type Snapshot struct {
	Record   *checkpoint.Record // never nil on success; see [New]
	Revision Revision
	// Idle is the time since the last write by the store's own clock, or 0 if it cannot tell.
	Idle time.Duration
	// Written is the time of that write, or zero.
	Written time.Time
}

// Store keeps one component's record beside those of its peers. Its errors are [Error]s.
type Store interface {
	// Load reads the record. For a corrupt one it returns the Revision along with the error.
	Load(ctx context.Context) (Snapshot, error)
	// Save writes the record only if it is still at the given revision. After any error
	// but [ErrConflict], the write may or may not have happened.
	Save(ctx context.Context, r *checkpoint.Record, at Revision) (Revision, error)
	// List reads every component's record, in order of name.
	List(ctx context.Context) ([]Listed, error)
	// String says where the record is kept.
	String() string
}

// LogStore keeps the last lines of the step that stopped. They may hold anything, so they stay out of the record.
type LogStore interface {
	KeepLog(ctx context.Context, id steps.ID, tail []byte) error
	KeptLog(ctx context.Context) ([]byte, error)
}

// Listed is one component in a listing: its record, or why that cannot be read.
type Listed struct {
	Snapshot
	Name steps.Component
	// Namespace is empty for a file.
	Namespace string
	Err       error
}

// decodeFor decodes a record that has to be the named component's.
func decodeFor(name steps.Component, data []byte) (*checkpoint.Record, error) {
	r, err := checkpoint.Decode(data)
	if err == nil && r.Name != name {
		return nil, &checkpoint.CorruptError{Cause: fmt.Errorf("it holds the record of %.80q", r.Name)}
	}
	return r, err
}

// ReadTimeout is how long a silent server is given to answer a read.
const ReadTimeout = 10 * time.Second

// Read loads the record, with a limit on how long a silent server is given.
func Read(ctx context.Context, s Store) (Snapshot, error) {
	limited, cancel := context.WithTimeout(ctx, ReadTimeout)
	defer cancel()
	snapshot, err := s.Load(limited)
	if ctx.Err() != nil {
		return snapshot, context.Cause(ctx)
	}
	return snapshot, err
}

// ReadAll lists the records, with the same limit as [Read].
func ReadAll(ctx context.Context, s Store) ([]Listed, error) {
	limited, cancel := context.WithTimeout(ctx, ReadTimeout)
	defer cancel()
	all, err := s.List(limited)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return all, err
}
