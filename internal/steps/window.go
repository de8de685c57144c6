package steps

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // A toolbox need not have the zones.

	"go.yaml.in/yaml/v3"

	"github.com/step-upgrade/step/internal/steps/values"
)

const (
	minutesPerDay = 24 * 60
	// longestClosed has a week more than a week, as a change to summer time may swallow one opening.
	longestClosed = 15 * 24 * time.Hour
)

// Window is when an upgrade may begin to change the cluster. It goes by what the clocks of its zone show.
type Window struct {
	days     []time.Weekday // on which it opens; nil is all
	from, to int            // minutes after midnight
	zone     *time.Location
}

// Open reports whether the window is open at a time.
func (w *Window) Open(at time.Time) bool {
	local := at.In(w.zone)
	minute := local.Hour()*60 + local.Minute()
	day := local.Weekday()
	opensOn := func(day time.Weekday) bool { return w.days == nil || slices.Contains(w.days, day) }
	if w.from < w.to {
		return minute >= w.from && minute < w.to && opensOn(day)
	}
	return (minute >= w.from && opensOn(day)) || (minute < w.to && opensOn((day+6)%7))
}

// Opens is when the window next opens, in its zone. It is zero if it is open at that time, or if there is no window.
func (w *Window) Opens(at time.Time) time.Time {
	if w == nil || w.Open(at) {
		return time.Time{}
	}
	next := at.Truncate(time.Minute)
	for !w.Open(next) && next.Sub(at) < longestClosed {
		next = next.Add(time.Minute)
	}
	return next.In(w.zone)
}

var timeOfDay = regexp.MustCompile(`^([0-9]{1,2})[:.]([0-5][0-9])$`)

// windowShape reads a window. Its messages quote nothing, as it may come from a value.
func windowShape(env Lookup, field **Window) shape {
	w := &Window{zone: time.UTC}
	text := func(set func(string) error) shape { return expanded(env, set) }
	clock := func(minute *int, last int) shape {
		return text(func(value string) error {
			if m := timeOfDay.FindStringSubmatch(value); m != nil {
				hours, _ := strconv.Atoi(m[1])
				minutes, _ := strconv.Atoi(m[2])
				*minute = hours*60 + minutes
				if *minute <= last {
					return nil
				}
			}
			return errors.New(`expected a time of day, such as "22:00"`)
		})
	}
	fields := object(map[string]shape{
		"days": list(func() shape { return text(w.addDay) }).nonEmpty().about("The days on which it opens. Default: all."),
		"from": clock(&w.from, minutesPerDay-1).about("When it opens."),
		"to":   clock(&w.to, minutesPerDay).about("When it closes, which may be on the next day."),
		"zone": text(func(value string) (err error) {
			if w.zone, err = time.LoadLocation(value); err != nil || value == "" || value == "Local" {
				return errors.New("expected a time zone, such as Europe/Stockholm or UTC")
			}
			return nil
		}).about("The time zone. Default: UTC."),
	}, "from", "to")
	schema := *fields.schema
	schema.Type = []string{"object", "string"}
	schema.Required = nil
	return shape{schema: &schema, read: func(d *decoder, n *yaml.Node) {
		if n.Kind == yaml.MappingNode && len(n.Content) == 0 {
			return // One cluster of many may have none.
		}
		fields.read(d, n)
		*field = w
		if w.from == w.to && entryOf(n, "from").Value == entryOf(n, "to").Value && entryOf(n, "to").Value != "" {
			d.problems.Addf(d.path, n.Line, `the window closes as it opens; for whole days, give from: "00:00" and to: "24:00"`)
		}
	}}
}

func (w *Window) addDay(name string) error {
	for day := time.Sunday; day <= time.Saturday; day++ {
		if len(name) >= 3 && strings.HasPrefix(strings.ToLower(day.String()), strings.ToLower(name)) {
			w.days = append(w.days, day)
			return nil
		}
	}
	return errors.New("expected a list of days, such as [Sat, Sun]")
}

// keepWindow puts the key aside until a release's values are known. Its faults are reported then.
func (s *Settings) keepWindow() shape {
	return shape{schema: windowShape(nil, nil).schema, read: func(_ *decoder, n *yaml.Node) { s.window = n }}
}

func (l *loader) readWindow(r *Release) {
	if l.settings.window == nil || r.valuesUnread {
		return
	}
	replacer := &values.Replacer{Scope: r.Scope(Step{}, Facts{})}
	d := &decoder{path: l.settings.Path, problems: &l.problems, replacer: replacer}
	d.read(windowShape(l.settings.lookup, &r.Window), l.settings.window)
	r.windowUses = replacer.Uses
	if replacer.Uses.Unknown() != nil {
		l.problems.Addf(d.path, l.settings.window.Line, "the window can only depend on values, not on %s", replacer.Uses.Unknown().Text)
	}
}
