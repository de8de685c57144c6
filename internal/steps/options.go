package steps

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/step-upgrade/step/internal/steps/expression"
	"github.com/step-upgrade/step/internal/steps/values"
	"github.com/step-upgrade/step/internal/version"
)

const (
	maxRetries     = 100
	maxApproveText = 200
	maxOutage      = 24 * time.Hour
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
	If      *expression.If
	IfRan   ID
	// Undoes is the earlier step whose effect this one takes back.
	Undoes ID
	// Approve is what a person has to agree to before the step runs.
	Approve string
	Once    bool
	Outage  time.Duration
	Force   Force
	NoWait  bool
	// Adopt takes objects over from their installers, and from the managers in AdoptFrom.
	Adopt       bool
	AdoptFrom   []string
	NoPreflight bool
	// DropsFields names the CRDs whose new schemas are meant to lose or reject what stored objects have.
	DropsFields []string
	// EveryUpgrade has a migration run in patches too.
	EveryUpgrade bool
	// Verify makes the step a verification, which runs last, on every resume, and in step verify.
	Verify bool
	// Inputs are globs, relative to the file, of other files that the step reads.
	Inputs []string
	// Values are the paths of the values that a script reads. A nil path stands for all.
	Values [][]string
	// Rollback is a migration's answer, and downFile the file of its down step, relative to its own.
	Rollback Answer
	downFile string
}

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
	id := func(field *ID) func(string) error {
		return func(value string) error {
			*field = ID(norm.NFC.String(value))
			if value == "" {
				return errors.New("needs a step's id, such as migrate/10-backup.sh")
			}
			return nil
		}
	}
	return map[string]func(string) error{
		"once":         flag(&o.Once),
		"no-wait":      flag(&o.NoWait),
		"no-preflight": flag(&o.NoPreflight),
		"adopt": func(value string) error {
			if _, err := parseSwitch(value); err == nil {
				return errors.New("takes only the names of managers; write it alone, or leave it out")
			}
			o.Adopt = true
			for _, word := range quotedWord.FindAllString(value, -1) {
				if name := unquote(strings.TrimSuffix(word, ",")); name != "" {
					o.AdoptFrom = append(o.AdoptFrom, name)
				}
			}
			return nil
		},
		"verify":        flag(&o.Verify),
		"every-upgrade": flag(&o.EveryUpgrade),
		"drops-fields":  o.addDropsFields,
		"rollback":      o.setRollback,
		"inputs": func(value string) error {
			globs, err := parseGlobs(value)
			o.Inputs = append(o.Inputs, globs...)
			return err
		},
		"values": func(value string) error {
			if value == "" {
				o.Values = [][]string{nil}
			}
			for word := range strings.FieldsSeq(strings.ReplaceAll(value, ",", " ")) {
				path, valid := values.ParsePath(strings.TrimPrefix(word, "."))
				o.Values = append(o.Values, path)
				if !valid {
					return fmt.Errorf("%.40q is not a path such as db.host", word)
				}
			}
			return nil
		},
		"timeout": func(value string) (err error) {
			o.Timeout, err = ParseDuration(value)
			return err
		},
		"retries": func(value string) (err error) {
			o.Retries, err = parseCount(value, maxRetries)
			return err
		},
		"from": func(value string) (err error) {
			o.From, err = version.ParseRange(value)
			return err
		},
		"outage": func(value string) (err error) {
			o.Outage, err = ParseDuration(value)
			if o.Outage > maxOutage {
				return errors.New("may be at most 24h")
			}
			return err
		},
		"if": func(value string) (err error) {
			o.If, err = expression.ParseIf(value)
			return err
		},
		"if-ran": id(&o.IfRan),
		"undoes": id(&o.Undoes),
		"approve": func(value string) error {
			o.Approve = value
			if value == "" || len(value) > maxApproveText {
				return fmt.Errorf("needs a text of up to %d bytes that says what a person should check", maxApproveText)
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

func (o *Options) addDropsFields(value string) error {
	names := strings.Fields(strings.ReplaceAll(value, ",", " "))
	if len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return !isCRDName(name) }) {
		return errors.New("needs the names of CRDs, such as widgets.example.com")
	}
	o.DropsFields = append(o.DropsFields, names...)
	return nil
}

func isCRDName(name string) bool {
	return strings.Contains(name, ".") && validation.IsDNS1123Subdomain(name) == nil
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
