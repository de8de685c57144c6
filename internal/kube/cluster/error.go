package cluster

import "fmt"

// Error is a cluster that could not be reached or asked about something other than the record.
type Error struct {
	Doing string // such as "read the API server's version"
	Cause error
}

func (e *Error) Error() string { return fmt.Sprintf("cannot %s: %v", e.Doing, e.Cause) }
func (e *Error) Unwrap() error { return e.Cause }
