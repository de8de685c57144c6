package store

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/step-upgrade/step/internal/checkpoint"
)

// ErrConflict is a write that was refused because the record had changed since it was read.
var ErrConflict = errors.New("the record changed since it was read")

// Operation is what a store was asked to do.
type Operation string

// The operations.
const (
	OpRead  Operation = "read"
	OpWrite Operation = "write"
	OpList  Operation = "list"
)

// Error is a record that cannot be reached, read or written. It never means "no record".
type Error struct {
	Op    Operation
	Where string
	Cause error
}

func (e *Error) Error() string { return fmt.Sprintf("cannot %s %s: %v", e.Op, e.Where, e.Cause) }
func (e *Error) Unwrap() error { return e.Cause }

// Fault tells store errors apart by what a person has to do about them.
type Fault string

// The faults.
const (
	Denied      Fault = "denied"      // the caller lacks a right
	Refused     Fault = "refused"     // by a webhook, a policy or a quota
	Unavailable Fault = "unavailable" // there was no answer, or one that may differ next time
	Corrupt     Fault = "corrupt"
	TooNew      Fault = "too-new"
	TooLarge    Fault = "too-large"
)

// byAuthorizer is how the API server words a denial, whichever authorizer made it.
// Admission answers with the same status code, so only the words tell them apart.
var byAuthorizer = regexp.MustCompile(`forbidden: User ".*" cannot \w+ `)

// FaultOf says why a store failed. It is empty for an error that is no [Error].
func FaultOf(err error) Fault {
	if _, ok := errors.AsType[*Error](err); !ok {
		return ""
	}
	status, answered := errors.AsType[*apierrors.StatusError](err)
	switch {
	case errors.As(err, new(*checkpoint.CorruptError)):
		return Corrupt
	case errors.As(err, new(*checkpoint.TooNewError)):
		return TooNew
	case errors.Is(err, checkpoint.ErrTooLarge):
		return TooLarge
	case !answered:
		return Unavailable
	}
	// An "unexpected" reply comes from a proxy, which knows nothing of admission.
	code := status.ErrStatus.Code
	proxied := apierrors.IsUnexpectedServerError(err)
	switch {
	case code == http.StatusForbidden && (proxied || byAuthorizer.MatchString(status.ErrStatus.Message)):
		return Denied
	case proxied, code >= http.StatusInternalServerError, code == http.StatusTooManyRequests, code == http.StatusRequestTimeout:
		return Unavailable
	case code == http.StatusUnauthorized:
		return Unavailable // Credentials rotate, and the next request may carry fresh ones.
	}
	return Refused
}

// Transient reports whether the same request to the store could succeed later. A denial
// or a refusal could: a restarting API server gives both for a moment.
func Transient(err error) bool {
	fault := FaultOf(err)
	return fault == Unavailable || fault == Denied || fault == Refused
}
