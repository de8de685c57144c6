package steps

import (
	"errors"
	"regexp"
	"strings"
	"time"
)

// This file reads fleet.yaml. Which contexts it means depends on a kubeconfig.

const maxFleetCount = 10_000

// Fleet is that file.
type Fleet struct {
	Path  string
	Waves []Wave
}

// Wave is a group of clusters that are upgraded before the next.
type Wave struct {
	Name string
	Line int
	// Entries are the names and patterns of its contexts.
	Entries []FleetEntry
	// Soak is how long its clusters must have had the target before a later wave opens.
	Soak time.Duration
	// AtOnce is how many of them are upgraded at a time, and MayFail how many may fail before the fleet stops.
	AtOnce, MayFail int
}

// FleetEntry is the name of a context, or a pattern.
type FleetEntry struct {
	Text string
	Line int
}

// FindFleet is the path of the fleet's file in dir, or "" when it has none.
func FindFleet(dir string) (string, error) { return findFile(dir, "fleet") }

// ReadFleet reports all of the file's faults that need no kubeconfig.
func ReadFleet(path string) (*Fleet, error) {
	f := &Fleet{Path: path}
	var problems Problems
	decodeFile(path, f.shape(), &problems)
	if f.Waves == nil && problems.Err() == nil {
		problems.Addf(path, 0, `has no waves; begin with: waves: [{name: canary, contexts: [staging]}]`)
	}
	waveLines := map[string]int{}
	entryLines := map[string]int{}
	for _, w := range f.Waves {
		if line, twice := waveLines[strings.ToLower(w.Name)]; twice && w.Name != "" {
			problems.Addf(path, w.Line, "the wave on line %d is called %s too", line, w.Name)
		}
		waveLines[strings.ToLower(w.Name)] = w.Line
		for _, e := range w.Entries {
			if line, twice := entryLines[e.Text]; twice {
				problems.Addf(path, e.Line, "%q is named twice; the first time is on line %d", e.Text, line)
			}
			entryLines[e.Text] = e.Line
		}
	}
	return f, problems.Err()
}

func (f *Fleet) shape() shape {
	wave := func() shape {
		w := Wave{AtOnce: 1}
		return w.shape().then(func(line int) error {
			w.Line = line
			f.Waves = append(f.Waves, w)
			return nil
		})
	}
	return object(map[string]shape{"waves": list(wave).nonEmpty().about("The waves, in their order.")}, "waves")
}

var waveName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

func (w *Wave) shape() shape {
	entry := func() shape {
		var e FleetEntry
		return scalar(func(text string) error {
			e.Text = strings.TrimSpace(text)
			return nil
		}).then(func(line int) error {
			e.Line = line
			w.Entries = append(w.Entries, e)
			return nil
		})
	}
	return object(map[string]shape{
		"name": scalar(func(text string) error {
			w.Name = strings.TrimSpace(text)
			if !waveName.MatchString(w.Name) {
				return errors.New("a wave's name has up to 63 letters, digits, dots, hyphens and underscores, and begins with a letter or a digit")
			}
			return nil
		}).about("What the wave is called."),
		"contexts": list(entry).nonEmpty().about(`Contexts of the kubeconfig, or patterns such as "eu-*".`),
		"soak": scalar(func(text string) (err error) {
			w.Soak, err = ParseDuration(text)
			return err
		}).about("How long its clusters must have had the target before a later wave opens."),
		"atOnce": scalar(func(text string) (err error) {
			w.AtOnce, err = parseCount(text, maxFleetCount)
			if err == nil && w.AtOnce == 0 {
				return errors.New("atOnce must be at least 1")
			}
			return err
		}).about("How many of its clusters are upgraded at a time. Default is 1."),
		"mayFail": scalar(func(text string) (err error) {
			w.MayFail, err = parseCount(text, maxFleetCount)
			return err
		}).about("How many of its clusters may fail before the fleet stops. Default is 0."),
	}, "name", "contexts")
}
