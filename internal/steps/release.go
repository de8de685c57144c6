package steps

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/step-upgrade/step/internal/image"
	"github.com/step-upgrade/step/internal/steps/values"
	"github.com/step-upgrade/step/internal/version"
)

const (
	maxTerms    = 100
	maxContract = 190
)

// Release is one folder of the tree, with the common steps merged in.
type Release struct {
	*Folder
	Terms Terms
	Steps []Step // in the order of their ids, which is the running order but for verifications
	// Window is that of the settings, with this release's values. It is nil if there is none.
	Window *Window

	settings   *Settings
	path       string // of its release.yaml, if it has one
	commonDirs []string
	images     image.Rules

	defaults      []valuesPath
	values        *values.Value // merged; nil if there are none
	chartValues   *values.Value // the same, with their nulls
	valuesFiles   []string
	ownValues     []string     // those of them that go wherever the tree goes
	clusterValues []ValuesFile // those that the cluster's name has chosen
	windowUses    values.Uses
	valuesFor     string // the cluster's name, if that has chosen one of the files
	valuesJSON    []byte
	valuesUnread  bool  // a file of values has a fault, which has been reported
	unreplaced    place // a placeholder in a manifest that is only text
	expanded      int   // the size of the values that its steps take in

	salter *Salter // nil unless its digests are those of a record
}

// Step finds a step by its id.
func (r *Release) Step(id ID) (Step, bool) {
	i, found := slices.BinarySearchFunc(r.Steps, id, func(s Step, id ID) int { return s.ID.Compare(id) })
	if !found {
		return Step{}, false
	}
	return r.Steps[i], true
}

// IDs lists the steps' ids in running order.
func (r *Release) IDs() []ID {
	ids := make([]ID, len(r.Steps))
	for i, s := range r.Steps {
		ids[i] = s.ID
	}
	return ids
}

// Contract is an interface that components speak, as family/version.
type Contract string

// Family is the part before the last slash.
func (c Contract) Family() string { return string(c[:max(0, strings.LastIndexByte(string(c), '/'))]) }

// Terms is what a release asks of other components, and what it offers them.
type Terms struct {
	Requires map[Component]version.Range `json:"requires,omitempty"`
	Contract Contract                    `json:"contract,omitempty"`
	Accepts  []Contract                  `json:"accepts,omitempty"`
	// Extra keeps, in a record, the terms that only a later version of step knows.
	Extra *jsontext.Value `json:",embed"`
}

// Agrees reports whether two releases can run side by side, as far as contracts go.
func (t Terms) Agrees(o Terms) bool {
	return t.Contract.Family() != o.Contract.Family() || t.Contract == o.Contract ||
		slices.Contains(t.Accepts, o.Contract) || slices.Contains(o.Accepts, t.Contract)
}

var contractForm = regexp.MustCompile(`^[a-z0-9][a-z0-9._/-]*/[a-z0-9._-]+$`)

func (r *Release) shape() shape {
	contract := func(set func(Contract)) shape {
		return scalar(func(value string) error {
			folded := strings.ToLower(strings.TrimSpace(value))
			if len(folded) > maxContract || !contractForm.MatchString(folded) {
				return fmt.Errorf("%.60q is not a contract such as capi/v1beta2", value)
			}
			set(Contract(folded))
			return nil
		})
	}
	return object(map[string]shape{
		"from": scalar(func(value string) (err error) {
			r.From, err = version.ParseRange(value)
			return err
		}).about("The versions from which this release may be entered."),
		"replaces": scalar(func(value string) (err error) {
			r.Replaces, err = version.ParseRange(value)
			return err
		}).about("The earlier releases whose migrations an upgrade to this one may leave out, as its own do their work."),
		"requires": dictionary(strings.ToLower, func(key string) shape {
			return scalar(func(value string) error {
				name, err := ParseComponent(key)
				if err != nil {
					return err
				}
				if r.Terms.Requires == nil {
					r.Terms.Requires = map[Component]version.Range{}
				}
				r.Terms.Requires[name], err = version.ParseRange(value)
				return err
			})
		}).about("Version ranges that other components, or kubernetes, must have applied."),
		"images": imageRules(&r.images),
		"values": valuesPaths(func() string { return r.path }, &r.defaults).about("Files of default values, which those of step.yaml override."),
		"contract": contract(func(c Contract) { r.Terms.Contract = c }).
			about("The family/version that this release speaks."),
		"accepts": list(func() shape {
			return contract(func(c Contract) { r.Terms.Accepts = append(r.Terms.Accepts, c) })
		}).about("Other versions of the family that peers may speak."),
	})
}

func (r *Release) readSettings(self Component, problems *Problems) {
	path, err := findFile(r.Dir, "release")
	problems.Add(err)
	if path == "" {
		return
	}
	r.path = path
	decodeFile(path, r.shape(), problems)
	refuseOptions(path, Manifest, "belongs in a step's own file", problems)
	if len(r.Terms.Requires) > maxTerms || len(r.Terms.Accepts) > maxTerms {
		problems.Addf(path, 0, `"requires" and "accepts" may each have at most %d entries`, maxTerms)
	}
	if _, own := r.Terms.Requires[self]; own {
		problems.Addf(path, 0, `%s cannot require itself; "from" limits the versions that it may come from`, self)
	}
	for _, accepted := range r.Terms.Accepts {
		if accepted.Family() != r.Terms.Contract.Family() {
			problems.Addf(path, 0, `accepting %s needs a "contract" of the family %s`, accepted, accepted.Family())
		}
	}
}

// Digest identifies the release's steps, without their inputs and values. So it tells nothing about a password.
func (r *Release) Digest() Digest {
	h := sha256.New()
	for _, s := range r.Steps {
		h.Write([]byte(string(s.ID) + "\x00" + string(s.content)))
	}
	return sum(h)
}

// Warnings lists what is allowed in a release, but is probably not meant.
func (r *Release) Warnings() []string {
	return slices.Concat(orderWarnings(r.Steps), r.placeholderWarnings())
}

// Readable lists the steps that could be read, which in a tree without faults is all of them.
func (r *Release) Readable() []Step {
	return slices.DeleteFunc(slices.Clone(r.Steps), func(s Step) bool { return s.Digest == "" || s.faulty })
}

// AppliesObjects reports whether apply/ has a step that describes objects, even if that is turned off.
func (r *Release) AppliesObjects() bool {
	return slices.ContainsFunc(r.Steps, func(s Step) bool { return s.ID.Stage() == Apply && (s.Kind.AppliesObjects() || s.hadObjects) })
}
