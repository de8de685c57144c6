package checkpoint

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/steps/document"
	"github.com/step-upgrade/step/internal/steps/values"
)

// Limits on outputs, in bytes of key=value lines.
const (
	MaxStepOutputs    = 4 << 10
	maxUpgradeOutputs = 64 << 10
)

var outputKey = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]*$`)

// ParseOutputs reads key=value lines. A key is stored as it appears after STEP_OUT_.
// Errors never quote a line, which could hold a secret.
func ParseOutputs(written string) (Outputs, error) {
	if len(written) > MaxStepOutputs {
		return nil, errors.New("outputs are past the limit of 4 KiB a step")
	}
	text, err := document.Text([]byte(written))
	if err != nil {
		return nil, err
	}
	var outputs Outputs
	for i, line := range strings.Split(string(text), "\n") {
		line = strings.TrimSuffix(line, "\r")
		if strings.TrimSpace(line) == "" {
			continue
		}
		key, value, found := strings.Cut(line, "=")
		key = strings.TrimSpace(key)
		if !found || !outputKey.MatchString(key) {
			return nil, fmt.Errorf("output line %d is not key=value with a key of letters, digits, '_', '-' and '.'", i+1)
		}
		if !utf8.ValidString(value) || strings.ContainsFunc(value, func(r rune) bool { return r != '\t' && unicode.IsControl(r) }) {
			return nil, fmt.Errorf("output line %d holds a control character or is not UTF-8", i+1)
		}
		if outputs == nil {
			outputs = Outputs{}
		}
		outputs[values.OutputKey(key)] = value
	}
	return outputs, nil
}

func (o Outputs) size() int {
	size := 0
	for key, value := range o {
		size += len(key) + len(value) + len("=\n")
	}
	return size
}

// CheckRoom reports whether the upgrade can keep these outputs for a step.
func (u *Upgrade) CheckRoom(id steps.ID, outputs Outputs) error {
	size := outputs.size()
	if size == 0 {
		return nil
	}
	for _, s := range u.Steps {
		if s.ID != id {
			size += s.Outputs.size()
		}
	}
	if size > maxUpgradeOutputs {
		return errors.New("outputs are past the limit of 64 KiB an upgrade")
	}
	return nil
}

// Facts is what the placeholders of the upgrade's steps can know of it. In a rollback, each step has the versions that its own upgrade had.
func (u *Upgrade) Facts() steps.Facts {
	facts := steps.Facts{
		Versions: map[values.Fact]string{values.From: u.From.Version.String(), values.To: u.To.Version.String()},
		Images:   u.Images,
		Outputs:  func(before steps.ID) map[string]string { return u.Outputs(before) },
	}
	if u.RollsBack() {
		maps.Copy(facts.Versions, u.Rollback.Earlier.Facts().Versions)
		facts.Abandoned = u.Rollback.Abandoned.Facts().Versions
		facts.AbandonedImages = u.Rollback.Abandoned.Images
	}
	return facts
}

// Facts is what they knew when the version was applied, as far as the record has kept that.
func (a *Applied) Facts() steps.Facts {
	versions := map[values.Fact]string{values.To: a.Version.String()}
	if a.Left != nil {
		versions[values.From] = *a.Left
	}
	return steps.Facts{Versions: versions, Images: a.Images, Outputs: func(before steps.ID) map[string]string {
		all := Outputs{}
		for _, s := range a.Steps {
			if s.ID.Compare(before) < 0 {
				maps.Copy(all, s.Outputs)
			}
		}
		return all
	}}
}
