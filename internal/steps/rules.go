package steps

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/step-upgrade/step/internal/steps/expression"
)

// This file has the settings that are about kinds of object.

// KindName names a kind as people do for kubectl: Backup, Backup.velero.io, backups.velero.io or backups.v1.velero.io.
type KindName string

var apiVersion = regexp.MustCompile(`^v[0-9]+((alpha|beta)[0-9]+)?(\.|$)`)

// Matches reports whether the name stands for a kind. Without a group, it stands for that kind in any.
func (n KindName) Matches(kind schema.GroupKind) bool {
	name, group, qualified := strings.Cut(strings.ToLower(string(n)), ".")
	if qualified && group != kind.Group && apiVersion.ReplaceAllString(group, "") != kind.Group {
		return false
	}
	plural, singular := meta.UnsafeGuessKindToResource(kind.WithVersion("v1"))
	// That guess makes "gatewaies" of Gateway.
	return slices.Contains([]string{singular.Resource, plural.Resource, singular.Resource + "s", singular.Resource + "es"}, name)
}

// Reference is a field by which objects of one kind name a versioned object of another.
type Reference struct {
	Kind, To KindName
	Path     string
	Line     int // in the settings
}

// ReadyRule says when objects of a kind are ready. FailIf may be nil.
type ReadyRule struct {
	Kind         KindName
	When, FailIf *expression.Condition
	Line         int // in the settings
}

var (
	referencePath = regexp.MustCompile(`^[^.\[\]]+(\[\*\])?(\.[^.\[\]]+(\[\*\])?)*$`)
	kindForm      = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*(\.[A-Za-z0-9-]+)*$`)
)

func kindName(field *KindName) shape {
	return scalar(func(value string) error {
		*field = KindName(strings.TrimSpace(value))
		return nil
	})
}

// then has a shape call done with the line of each value that it has read.
func (s shape) then(done func(line int) error) shape {
	return shape{schema: s.schema, read: func(d *decoder, n *yaml.Node) {
		s.read(d, n)
		if err := done(n.Line); err != nil {
			d.problems.Addf(d.path, n.Line, "%v", err)
		}
	}}
}

func (s *Settings) reference() shape {
	var r Reference
	return object(map[string]shape{
		"kind": kindName(&r.Kind),
		"to":   kindName(&r.To),
		"path": scalar(func(value string) error {
			// People also write it as for kubectl's jsonpath, or for yq.
			path := strings.TrimLeft(strings.Trim(strings.TrimSpace(value), "{}"), "$.")
			r.Path = strings.ReplaceAll(path, "[]", "[*]")
			if !referencePath.MatchString(r.Path) {
				return fmt.Errorf("%q is not a path such as spec.volumes[*].secret.secretName", value)
			}
			return nil
		}),
	}, "kind", "path", "to").then(func(line int) error {
		r.Line = line
		s.References = append(s.References, r)
		return nil
	})
}

func (s *Settings) readyRule() shape {
	var r ReadyRule
	return object(map[string]shape{
		"kind":   kindName(&r.Kind),
		"when":   condition(&r.When),
		"failIf": condition(&r.FailIf),
	}, "kind", "when").then(func(line int) error {
		r.Line = line
		if r.Kind != "" && !kindForm.MatchString(string(r.Kind)) {
			return fmt.Errorf("%.80q is not a kind such as Deployment or Backup.velero.io", r.Kind)
		}
		if i := slices.IndexFunc(s.Ready, func(o ReadyRule) bool { return strings.EqualFold(string(o.Kind), string(r.Kind)) }); i >= 0 {
			return fmt.Errorf("%s already has a rule on line %d; join them with &&", r.Kind, s.Ready[i].Line)
		}
		if r.When != nil {
			s.Ready = append(s.Ready, r)
		}
		return nil
	})
}

// ReadyRule finds the rule for a kind, or nil. One that names the group goes before one that does not.
func (s *Settings) ReadyRule(kind schema.GroupKind) (found *ReadyRule) {
	for i, rule := range s.Ready {
		if rule.Kind.Matches(kind) && (found == nil || strings.Contains(string(rule.Kind), ".")) {
			found = &s.Ready[i]
		}
	}
	return found
}
