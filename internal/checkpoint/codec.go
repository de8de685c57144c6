package checkpoint

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/step-upgrade/step/internal/steps"
)

// Format is the newest record format that this build reads, and the one that it writes.
const Format = 1

// maxSize leaves room for the ConfigMap's other keys under Kubernetes' limit of 1 MiB.
const maxSize = 1000 << 10

// ErrTooLarge is a record that does not fit even without history.
var ErrTooLarge = errors.New("the record would pass its limit of 1 MiB; use fewer steps, or shorter names")

// NewerFormatError is a record that a later version of step wrote. It is never written over.
type NewerFormatError struct{ Format int }

func (e *NewerFormatError) Error() string {
	return fmt.Sprintf("it has format %d, and this version of step reads up to format %d; use a newer step", e.Format, Format)
}

// CorruptError is stored data that is no record.
type CorruptError struct {
	Cause error
	data  []byte
}

func (e *CorruptError) Error() string { return "it is corrupt: " + e.Cause.Error() }
func (e *CorruptError) Unwrap() error { return e.Cause }

// Encode returns the stored form. It drops the oldest history, and nothing else, to make that fit.
func Encode(r *Record) ([]byte, error) {
	for fitted := *r; ; fitted.trim((len(fitted.History) + 3) / 4) {
		var data bytes.Buffer
		encoder := json.NewEncoder(&data)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(&fitted); err != nil {
			return nil, err
		}
		if data.Len() <= maxSize {
			return data.Bytes(), nil
		}
		if len(fitted.History) == 0 {
			return nil, ErrTooLarge
		}
	}
}

// Decode reads the stored form. It fails with a [NewerFormatError] or a [CorruptError].
func Decode(data []byte) (*Record, error) {
	var r Record
	err := json.Unmarshal(data, &r)
	if err != nil {
		// A newer format need not fit this one's types.
		var header struct{ Format int }
		_ = json.Unmarshal(data, &header)
		r.Format = header.Format
	}
	if r.Format > Format {
		return nil, &NewerFormatError{Format: r.Format}
	}
	if err == nil {
		err = r.validate()
	}
	if err != nil {
		return nil, &CorruptError{Cause: err, data: data}
	}
	return &r, nil
}

// Salvage is a new record with what can still be read of the corrupt one that err reports:
// its cluster name and its history.
func Salvage(name steps.Component, err error) *Record {
	r := New(name)
	if corrupt, ok := errors.AsType[*CorruptError](err); ok {
		var kept struct {
			ClusterName string
			History     []Event
		}
		if json.Unmarshal(corrupt.data, &kept) == nil {
			r.ClusterName, r.History = kept.ClusterName, kept.History
		}
	}
	return r
}

func (r *Record) validate() error {
	switch {
	case r.Format != Format:
		return errors.New("it names no format")
	case r.Name == "":
		return errors.New("it names no component")
	case r.Applied == nil && r.Upgrade == nil && r.Lock == nil && len(r.History)+len(r.Released) == 0:
		return errors.New("it holds neither a version nor any history")
	case r.Applied != nil && r.Applied.Version.IsZero():
		return errors.New("its applied version is empty")
	case r.Lock != nil && (r.Lock.ID == "" || r.Lock.TTLMillis <= 0 || r.Lock.TTLMillis > (7*24*time.Hour).Milliseconds()):
		return errors.New("its lock has no id, or no sound TTL")
	}
	return errors.Join(r.Upgrade.validate(), r.Last.validate())
}

func (u *Upgrade) validate() error {
	switch {
	case u == nil:
		return nil
	case u.ID == "" || u.To.Version.IsZero() || u.Steps == nil:
		return errors.New("an upgrade lacks its id, target or steps")
	case !slices.Contains([]Gate{GateUnpublished, GatePublished, GateClaimed, GatePassed}, u.Gate):
		return fmt.Errorf("an upgrade has the unknown gate %.40q", u.Gate)
	}
	for i, s := range u.Steps {
		switch {
		case !s.ID.Valid() || (i > 0 && u.Steps[i-1].ID.Compare(s.ID) >= 0):
			return fmt.Errorf("step %.80q is misnamed, repeated or out of order", s.ID)
		case !slices.Contains(States(), s.State):
			return fmt.Errorf("step %.80q has the unknown state %.40q", s.ID, s.State)
		case s.State == Running && s.Stamp == nil:
			return fmt.Errorf("step %.80q is running, but names no runner", s.ID)
		}
	}
	return nil
}
