package steps

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/hashicorp/go-multierror"
)

// Problem is one fault in a file that a user wrote.
type Problem struct {
	Path string
	Line int // 0 when the whole file is meant
	Text string
	// About, if set, tells one mistake from the others on its line, although its text differs between releases and clusters.
	About string
}

func (p *Problem) Error() string {
	if p.Line == 0 {
		return fmt.Sprintf("%s: %s", p.Path, p.Text)
	}
	return fmt.Sprintf("%s:%d: %s", p.Path, p.Line, p.Text)
}

// Finding is something that is wrong with a step that has yet to run.
type Finding struct {
	*Problem
	// Fatal is set if no earlier step can fix it.
	Fatal bool
}

// Problems gathers faults so that they are reported together, each once.
type Problems struct {
	all  *multierror.Error
	seen map[string]bool
}

// Addf adds a fault at a line of a file.
func (p *Problems) Addf(path string, line int, format string, args ...any) {
	p.Add(&Problem{Path: path, Line: line, Text: fmt.Sprintf(format, args...)})
}

// Add adds err, or each of the errors that it gathers. It ignores nil.
func (p *Problems) Add(err error) {
	if many, ok := errors.AsType[*multierror.Error](err); ok {
		for _, one := range many.Errors {
			p.Add(one)
		}
		return
	}
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		err = &Problem{Path: file.Path, Text: file.Err.Error()}
	}
	if err == nil || p.seen[err.Error()] {
		return
	}
	if p.seen == nil {
		p.seen = map[string]bool{}
	}
	p.seen[err.Error()] = true
	p.all = multierror.Append(p.all, err)
}

// Err is nil when nothing was added.
func (p *Problems) Err() error {
	if p.all == nil {
		return nil
	}
	p.all.ErrorFormat = func(errs []error) string {
		lines := make([]string, len(errs))
		for i, err := range errs {
			lines[i] = err.Error()
		}
		return strings.Join(lines, "\n")
	}
	return p.all
}

// ProblemsIn lists the faults in users' files that err holds.
func ProblemsIn(err error) []*Problem {
	errs := []error{err}
	if many, ok := errors.AsType[*multierror.Error](err); ok {
		errs = many.Errors
	}
	var found []*Problem
	for _, one := range errs {
		if place, ok := errors.AsType[*Problem](one); ok {
			found = append(found, place)
		}
	}
	return found
}
