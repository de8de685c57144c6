package checkpoint

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/step-upgrade/step/internal/steps"
)

// The formats have the same fields. A record is written as NewestFormat only while it needs a
// feature, so that at all other times every release of step can read it.
const (
	plainFormat  = 1
	NewestFormat = 2
)

// Feature is something in a record that a runner must not ignore. A runner that does not know
// one of a record's features refuses that record.
type Feature string

// knownFeatures lists the features that this build can act on.
func knownFeatures() []Feature {
	return []Feature{FeatureUndo, FeatureCharts, FeatureSalt, FeatureRollback, FeatureKept, FeatureRegistry}
}

// maxSize leaves room for the ConfigMap's other keys under Kubernetes' limit of 1 MiB.
const maxSize = 1000 << 10

// ErrTooLarge is a record that does not fit even without history.
var ErrTooLarge = errors.New("the record would pass its limit of 1 MiB; use fewer steps, or shorter names")

// TooNewError is a record that only a later version of step understands. It is never written over.
type TooNewError struct{ Reason string }

func (e *TooNewError) Error() string { return e.Reason + "; use a newer step" }

func tooNewf(format string, args ...any) error {
	return &TooNewError{Reason: fmt.Sprintf(format, args...)}
}

// CorruptError is stored data that is no record.
type CorruptError struct {
	Cause error
	data  []byte
}

func (e *CorruptError) Error() string { return "it is corrupt: " + e.Cause.Error() }
func (e *CorruptError) Unwrap() error { return e.Cause }

// dialect is the JSON of encoding/json, in which format 1 was defined. That package cannot keep unknown fields.
func dialect() json.Options {
	return json.JoinOptions(jsonv1.DefaultOptionsV1(), jsontext.EscapeForHTML(false))
}

// Encode returns the stored form. To make that fit, it drops the oldest history, and at last what it knows of the version before the applied one.
func Encode(r *Record) ([]byte, error) {
	fitted := *r
	fitted.Needs = slices.DeleteFunc(slices.Clone(r.Needs), func(f Feature) bool { return slices.Contains(knownFeatures(), f) })
	if len(r.Upgrade.InEffect()) > 0 {
		fitted.Needs = append(fitted.Needs, FeatureUndo)
	}
	if r.Upgrade.approvesCharts() {
		fitted.Needs = append(fitted.Needs, FeatureCharts)
	}
	if r.Upgrade.isSalted() {
		fitted.Needs = append(fitted.Needs, FeatureSalt)
	}
	if r.Upgrade.RollsBack() {
		fitted.Needs = append(fitted.Needs, FeatureRollback)
	}
	if r.Applied != nil && len(r.Applied.Kept) > 0 {
		fitted.Needs = append(fitted.Needs, FeatureKept)
	}
	if r.movesImages() {
		fitted.Needs = append(fitted.Needs, FeatureRegistry)
	}
	fitted.Format = plainFormat
	if len(fitted.Needs) > 0 {
		fitted.Format = NewestFormat
	}
	for ; ; fitted.trim((len(fitted.History) + 3) / 4) {
		data, err := json.Marshal(&fitted, dialect())
		switch {
		case err != nil:
			return nil, err
		case len(data) < maxSize:
			return append(data, '\n'), nil
		case len(fitted.History) > 0:
		case fitted.Applied != nil && fitted.Applied.Previous != nil:
			fitted.Applied = fitted.Applied.withoutPrevious()
		default:
			return nil, ErrTooLarge
		}
	}
}

// Decode reads the stored form. It fails with a [TooNewError] or a [CorruptError].
func Decode(data []byte) (*Record, error) {
	var r Record
	err := json.Unmarshal(data, &r, dialect())
	if err != nil {
		// A later version's record need not fit this one's types.
		var header struct {
			Format int
			Needs  []Feature
		}
		_ = json.Unmarshal(data, &header, dialect())
		r = Record{Format: header.Format, Needs: header.Needs}
	}
	if err := r.checkUnderstood(); err != nil {
		return nil, err
	}
	if err == nil {
		err = r.validate()
	}
	switch {
	case err == nil:
		return &r, nil
	case r.Format == NewestFormat:
		return nil, tooNewf("it has format %d, in a form that this version of step cannot read (%v)", r.Format, err)
	}
	return nil, &CorruptError{Cause: err, data: data}
}

// checkUnderstood refuses a record on which this build could act wrongly.
func (r *Record) checkUnderstood() error {
	if r.Format > NewestFormat {
		return tooNewf("it has format %d, and this version of step reads up to format %d", r.Format, NewestFormat)
	}
	var unknown []string
	for _, feature := range r.Needs {
		if !slices.Contains(knownFeatures(), feature) {
			unknown = append(unknown, fmt.Sprintf("%.40q", feature))
		}
	}
	if unknown != nil {
		return tooNewf("it needs %s, which this version of step does not know", strings.Join(unknown, " and "))
	}
	for _, u := range []*Upgrade{r.Upgrade, r.Last} {
		if u == nil {
			continue
		}
		if !slices.Contains([]Gate{GateUnpublished, GatePublished, GateClaimed, GatePassed}, u.Gate) {
			return tooNewf("an upgrade has the gate %.40q, which this version of step does not know", u.Gate)
		}
		for _, s := range u.Steps {
			if s.State != "" && !slices.Contains(States(), s.State) {
				return tooNewf("step %.80q has the state %.40q, which this version of step does not know", s.ID, s.State)
			}
		}
	}
	return nil
}

// Salvage is a new record with what can still be read of the corrupt one that err reports:
// its cluster name, its registry and its history.
func Salvage(name steps.Component, err error) *Record {
	r := New(name)
	if corrupt, ok := errors.AsType[*CorruptError](err); ok {
		var kept struct {
			ClusterName string
			Registry    Registry
			History     []Event
		}
		if json.Unmarshal(corrupt.data, &kept, dialect()) == nil {
			r.ClusterName = kept.ClusterName
			r.Registry = kept.Registry
			r.History = kept.History
		}
	}
	return r
}

func (r *Record) validate() error {
	switch {
	case r.Format < plainFormat:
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
	}
	for i, s := range u.Steps {
		switch {
		case !s.ID.Valid() || (i > 0 && u.Steps[i-1].ID.Compare(s.ID) >= 0):
			return fmt.Errorf("step %.80q is misnamed, repeated or out of order", s.ID)
		case s.State == "":
			return fmt.Errorf("step %.80q has no state", s.ID)
		case s.State == Running && s.Stamp == nil:
			return fmt.Errorf("step %.80q is running, but names no runner", s.ID)
		}
	}
	return u.Rollback.validate()
}
