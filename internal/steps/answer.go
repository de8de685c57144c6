package steps

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// This file reads the option "rollback", by which a migration says what a rollback does about it.

// Answer is what a rollback does about a step that has started. The zero value is none, so a person has to give one.
type Answer string

// The answers.
const (
	Kept      Answer = "keep"  // the earlier version works with its result
	Never     Answer = "never" // it is the point of no return
	TakenBack Answer = "down"  // it has a down step
	Paired    Answer = "pair"  // it undoes a step, or is undone
	Needless  Answer = "none"  // it runs in every upgrade
)

// Answer is what the tree says of the step.
func (s Step) Answer() Answer {
	switch {
	case s.InPair():
		return Paired
	case s.Options.Rollback == "" && s.Options.EveryUpgrade:
		return Needless
	}
	return s.Options.Rollback
}

func (o *Options) setRollback(value string) error {
	word := Answer(strings.ToLower(value))
	name := filepath.Base(value)
	isFile := strings.HasPrefix(name, "_") || (strings.ContainsAny(strings.TrimSuffix(value, "."), "./") && !strings.Contains(value, " "))
	switch {
	case word == Kept || word == Never:
		o.Rollback = word
	case !isFile:
		return fmt.Errorf(`takes "keep", "never", or the file that takes the migration back, such as _10-down.sh; not %.40q`, value)
	case filepath.IsAbs(value):
		return errors.New("takes a path relative to this file, which is the same in every checkout")
	default:
		o.Rollback = TakenBack
		o.downFile = value
	}
	return nil
}

// withoutAnswer leaves the option out of a step's text. So a person can add it after the migration has run.
func (s Step) withoutAnswer(text []byte) []byte {
	if s.answerLine == 0 {
		return text
	}
	lines := slices.Collect(bytes.Lines(text))
	if s.answerLine > len(lines) {
		return text // The file has changed since it was read, which its digest shows.
	}
	return slices.Concat(slices.Delete(lines, s.answerLine-1, s.answerLine)...)
}

// readAnswer checks the option, and reads the down step that it names.
func (l *loader) readAnswer(r *Release, s *Step) {
	refuse := func(format string, args ...any) {
		l.problems.Addf(s.files[0], s.answerLine, `option "rollback": `+format, args...)
	}
	if s.Options.Rollback != "" && s.ID.Stage() != Migrate {
		refuse("it is for migrate/; a rollback runs the earlier release's apply/, and no prepare/")
		return
	}
	if s.Options.Rollback != TakenBack {
		return
	}
	path := relativeTo(s.files[0], s.Options.downFile)
	info, err := os.Stat(path)
	isStep := func(other Step) bool { return RealPath(other.Path) == RealPath(path) }
	switch {
	case errors.Is(err, fs.ErrNotExist):
		refuse("there is no file %s; the path is relative to this file", path)
	case err != nil:
		l.problems.Add(err)
	case slices.ContainsFunc(r.Steps, isStep) || slices.Contains(s.files, path):
		refuse("%s runs in the upgrade; begin its name with _, so that only a rollback runs it", path)
	default:
		s.Down = &Step{ID: s.ID, Kind: kindOf(entry{name: info.Name(), folder: info.IsDir()}), Path: path}
		l.readDown(r, s.Down, s.Kind == Off || s.wouldBeOff)
	}
}

func (l *loader) readDown(r *Release, down *Step, ofOff bool) {
	sources, lines, read := l.readFiles(down)
	if !read {
		return
	}
	if down.Kind == Helm {
		l.problems.Addf(down.Path, 0, "is a Helm step, and a down step has to be a script, a manifest or actions")
	}
	for _, name := range []string{"approve", "every-upgrade", "from", "if", "if-ran", "rollback", "undoes", "verify"} {
		if lines[name] != 0 {
			l.problems.Addf(down.files[0], lines[name], "option %q is not for a down step, which runs whenever its migration is taken back", name)
		}
	}
	if ofOff { // Its migration may have run before it was turned off.
		l.readOrTurnOff(r, down, sources, lines)
	} else {
		l.findUses(r, down, sources, lines)
	}
	l.digest(down, lines)
	l.problems.Add(down.CheckInputs())
}

// checkPairAnswers refuses an answer that a rollback would not go by.
func (l *loader) checkPairAnswers(list []Step) {
	for _, s := range list {
		if s.InPair() && s.Options.Rollback != "" {
			l.problems.Addf(s.files[0], s.answerLine, `option "rollback": the two steps of a pair need none, as a rollback runs them around the down steps`)
		}
	}
}
