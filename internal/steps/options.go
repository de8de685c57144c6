package steps

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"

	"github.com/step-upgrade/step/internal/version"
)

const (
	maxRetries = 100
	maxOutage  = 24 * time.Hour
)

// Force says when a manifest step takes fields from other managers.
type Force string

// The values of the force-conflicts option. The zero value never forces.
const (
	ForceInUpgrade Force = "upgrade"
	ForceAlways    Force = "always"
)

// Options are what a step's "# step:" lines say, over the tree's defaults.
type Options struct {
	Timeout time.Duration // per attempt; 0 is none
	Retries int
	From    version.Range
	IfRan   ID
	Once    bool
	Outage  time.Duration
	Force   Force
	NoWait  bool
}

var (
	optionLine      = regexp.MustCompile(`(?i)^\s*(?:#+|//)\s*step\s*:\s*([^\s=:]*)\s*[=:]?\s*(.*)$`)
	trailingComment = regexp.MustCompile(`(^|\s)#(\s.*)?$`)
)

func (o *Options) setters() map[string]func(value string) error {
	flag := func(field *bool) func(string) error {
		return func(value string) error {
			*field = true
			if value != "" {
				return fmt.Errorf("takes no value, but has %.40q; write one option a line", value)
			}
			return nil
		}
	}
	return map[string]func(string) error{
		"once":    flag(&o.Once),
		"no-wait": flag(&o.NoWait),
		"timeout": func(value string) (err error) { o.Timeout, err = ParseDuration(value); return err },
		"retries": func(value string) (err error) { o.Retries, err = parseCount(value, maxRetries); return err },
		"from":    func(value string) (err error) { o.From, err = version.ParseRange(value); return err },
		"outage": func(value string) (err error) {
			if o.Outage, err = ParseDuration(value); o.Outage > maxOutage {
				return errors.New("may be at most 24h")
			}
			return err
		},
		"if-ran": func(value string) error {
			if o.IfRan = ID(norm.NFC.String(value)); value == "" {
				return errors.New("needs a step's id, such as migrate/10-backup.sh")
			}
			return nil
		},
		"force-conflicts": func(value string) error {
			switch strings.ToLower(value) {
			case "":
				o.Force = ForceInUpgrade
			case "always":
				o.Force = ForceAlways
			default:
				return fmt.Errorf(`takes "always" or nothing, not %.40q`, value)
			}
			return nil
		},
	}
}

// parseOptions reads the option lines of one file over o, and returns the line of each that it set.
// An option below the leading comments is a problem: ignoring a "once" would be dangerous.
func parseOptions(path string, r io.Reader, kind Kind, o *Options, problems *Problems) map[string]int {
	setters := o.setters()
	set := map[string]int{}
	leading := true
	scanner := bufio.NewScanner(r)
	scanner.Buffer(nil, MaxManifestSize)
	for number := 1; scanner.Scan(); number++ {
		raw := scanner.Text()
		line := strings.TrimSpace(raw)
		if !strings.HasPrefix(line, "#") && !strings.HasPrefix(line, "//") {
			leading = leading && (line == "" || line == "---")
			continue
		}
		m := optionLine.FindStringSubmatch(line)
		if m == nil {
			continue
		}
		name := strings.ReplaceAll(strings.ToLower(m[1]), "_", "-")
		value := unquote(strings.TrimSpace(trailingComment.ReplaceAllString(m[2], "")))
		setter, known := setters[name]
		switch {
		case !leading:
			// Indented, it may be part of a script inside a manifest. With an unknown word, it is prose.
			if known && strings.HasPrefix(raw, line) {
				problems.Addf(path, number, "option %q must stand in the comments at the top of the file", name)
			}
		case !known:
			problems.Addf(path, number, "unknown option %.40q; did you mean %q?", m[1], Nearest(name, slices.Sorted(maps.Keys(setters))))
		case set[name] != 0:
			problems.Addf(path, number, "option %q is already set on line %d", name, set[name])
		case slices.Contains(Manifest.Traits().Options, name) && !slices.Contains(kind.Traits().Options, name):
			problems.Addf(path, number, "option %q is for manifests, not %ss", name, kind)
		default:
			set[name] = number
			if err := setter(value); err != nil {
				problems.Addf(path, number, "option %q: %v", name, err)
			}
		}
	}
	// A line too long for the scanner is in a compiled program, which has no options.
	if err := scanner.Err(); !errors.Is(err, bufio.ErrTooLong) {
		problems.Add(err)
	}
	if o.Once {
		if set["retries"] != 0 && o.Retries > 0 {
			problems.Addf(path, set["retries"], `a "once" step is never repeated, so it cannot have "retries"`)
		}
		o.Retries = 0
	}
	return set
}

func unquote(s string) string {
	if len(s) >= 2 && (s[0] == '"' || s[0] == '\'') && strings.IndexByte(s[1:], s[0]) == len(s)-2 {
		return s[1 : len(s)-1]
	}
	return s
}

// ParseDuration reads a duration that is not negative, in any letter case and with any spaces.
func ParseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ToLower(strings.Join(strings.Fields(text), "")))
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%.40q is not a duration such as 90s, 10m or 168h", text)
	}
	return d, nil
}

func parseCount(text string, most int) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 || n > most {
		return 0, fmt.Errorf("%.40q is not a whole number from 0 to %d", text, most)
	}
	return n, nil
}
