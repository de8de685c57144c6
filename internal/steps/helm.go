package steps

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/step-upgrade/step/internal/steps/document"
)

// This file reads a Helm step.

const (
	maxReleaseName = 53
	maxLimitFactor = 100
)

// HelmRelease installs, upgrades or removes one release of a chart. Its paths are relative to its file.
type HelmRelease struct {
	Release, Namespace   string
	Chart, Repo, Version string
	ValuesFiles          []string
	Values               map[string]any

	CreateNamespace, Uninstall, SkipCRDs, PlainHTTP, ClientSide, Test bool
	// LimitFactor multiplies the limits on rendering the chart.
	LimitFactor int
}

// Choices implements [Action].
func (*HelmRelease) Choices() []Choice { return nil }

// Name is that of the release, with its namespace.
func (h *HelmRelease) Name() types.NamespacedName {
	return types.NamespacedName{Namespace: h.Namespace, Name: h.Release}
}

// Remote reports a chart that has to be fetched.
func (h *HelmRelease) Remote() bool { return h.Repo != "" || strings.Contains(h.Chart, "://") }

func readHelm(namespace string) (Action, shape) {
	h := &HelmRelease{Namespace: namespace, LimitFactor: 1}
	return h, h.consistent(actionShape(h.fields(), "release"))
}

func (h *HelmRelease) fields() map[string]shape {
	text := func(field *string, check func(string) error) shape {
		return scalar(func(value string) error {
			*field = strings.TrimSpace(value)
			return check(*field)
		})
	}
	return map[string]shape{
		"release":   text(&h.Release, checkReleaseName).about("The name of the release."),
		"namespace": text(&h.Namespace, checkReleaseNamespace).about("Its namespace. Default: manifestNamespace, else default."),
		"chart":     text(&h.Chart, checkChart).about("A folder or a .tgz, relative to this file; oci://…; or a name in repo."),
		"repo":      text(&h.Repo, func(value string) error { return checkAddress(value, "http", "https") }).about("The URL of a chart repository."),
		"version":   text(&h.Version, checkChartVersion).about("The chart's exact version. A remote chart needs it."),
		"valuesFiles": list(func() shape {
			return scalar(func(value string) error {
				h.ValuesFiles = append(h.ValuesFiles, strings.TrimSpace(value))
				return checkRelative(strings.TrimSpace(value))
			})
		}).about("Files of the chart's values, relative to this file. Later ones win."),
		"values":          content(&h.Values).about("The chart's values. They win over valuesFiles."),
		"createNamespace": boolean(&h.CreateNamespace).about("Create the namespace if it is missing."),
		"uninstall":       boolean(&h.Uninstall).about("Remove the release, if it exists."),
		"test":            boolean(&h.Test).about("Run the chart's tests, as a verification."),
		"plainHTTP":       boolean(&h.PlainHTTP).about("Reach an oci:// registry without TLS."),
		"serverSide": oneOf(map[string]func(){
			"false": func() { h.ClientSide = true },
			"true":  nil,
		}).about("With false, objects are applied client-side, as by Helm 3. Otherwise a release keeps the method that it has."),
		"renderLimitFactor": scalar(h.setLimitFactor).about("Multiplies the limits on the time, memory and output of rendering the chart. Default: 1."),
		"crds": oneOf(map[string]func(){
			"skip":  func() { h.SkipCRDs = true },
			"apply": nil,
		}).about(`With "skip", the chart's crds/ is left alone.`),
	}
}

func (h *HelmRelease) setLimitFactor(text string) error {
	factor, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || factor < 1 || factor > maxLimitFactor {
		return fmt.Errorf("expected a whole number from 1 to %d", maxLimitFactor)
	}
	h.LimitFactor = factor
	return nil
}

// consistent adds the checks that take several keys. It goes by which are given, as a placeholder may hide a value.
func (h *HelmRelease) consistent(fields shape) shape {
	return shape{schema: fields.schema, read: func(d *decoder, n *yaml.Node) {
		fields.read(d, n)
		given := func(key string) bool { return entryOf(n, key).Kind != 0 && entryOf(n, key).Tag != "!!null" }
		refuse := func(key, text string) { d.problems.Addf(d.path, max(n.Line, entryOf(n, key).Line), "%s", text) }
		switch {
		case h.Uninstall: // The rest may stay, as it stood in the release before.
		case !given("chart"):
			refuse("chart", `key "chart" is missing`)
		case given("repo") && strings.ContainsAny(h.Chart, `/\`):
			refuse("chart", `with "repo", the chart is just a name, such as ingress-nginx`)
		case (h.Remote() || given("repo")) && !given("version"):
			refuse("chart", `a remote chart needs its exact "version", so that a resume gets the same one`)
		case h.PlainHTTP && h.Chart != "" && !h.Remote():
			refuse("plainHTTP", `"plainHTTP" is for a chart in a registry`)
		}
	}}
}

func checkReleaseName(name string) error {
	if len(name) > maxReleaseName || validation.IsDNS1123Subdomain(name) != nil {
		return fmt.Errorf("expected a name of up to %d lower-case letters, digits, dashes and dots", maxReleaseName)
	}
	return nil
}

func checkReleaseNamespace(name string) error {
	if validation.IsDNS1123Label(name) != nil {
		return errors.New("expected a namespace's name")
	}
	return nil
}

func checkChart(chart string) error {
	if strings.Contains(chart, "://") {
		return checkAddress(chart, "oci", "http", "https")
	}
	return checkRelative(chart)
}

func checkRelative(path string) error {
	if path == "" || filepath.IsAbs(path) {
		return errors.New("expected a path relative to this file, which is the same in every checkout")
	}
	return nil
}

func checkAddress(address string, schemes ...string) error {
	u, err := url.Parse(address)
	switch {
	case err != nil || u.Host == "" || !slices.Contains(schemes, u.Scheme):
		return fmt.Errorf("expected an address that begins with %s://", strings.Join(schemes, ":// or "))
	case u.User != nil:
		return errors.New("has a user or a password in it; keep those where helm repo add and helm registry login do")
	}
	return nil
}

func checkChartVersion(version string) error {
	if !exactVersion.MatchString(version) {
		return errors.New("expected one exact version, such as 1.4.2")
	}
	return nil
}

var exactVersion = regexp.MustCompile(`^v?[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$`)

// Beside resolves a path that stands in a step's file.
func (s Step) Beside(name string) string { return relativeTo(s.Path, name) }

// ReadChartValues reads one of a Helm step's files of values.
func (s Step) ReadChartValues(name string) ([]byte, error) {
	text, err := ReadText(s.Beside(name), maxValuesSize)
	if err != nil {
		return nil, err
	}
	if err := checkDensity(s.Beside(name), text); err != nil {
		return nil, err
	}
	roots, err := document.Parse(text)
	if err != nil {
		return nil, problemIn(s.Beside(name), err)
	}
	encrypted := func(root *yaml.Node) bool { return entryOf(entryOf(root, "sops"), "mac").Kind != 0 }
	if slices.ContainsFunc(roots, encrypted) {
		return nil, &Problem{Path: s.Beside(name), Text: "is still encrypted; give it as --values <(sops decrypt FILE), and use placeholders"}
	}
	return text, nil
}

// findChartFiles makes a local chart and the files of its values part of a step's digest. The step's driver reports their faults.
func (l *loader) findChartFiles(r *Release, s *Step) {
	if r.overflows() {
		return
	}
	parts, err := r.Parts(*s, Facts{})
	if err != nil || len(parts) != 1 {
		return
	}
	h, _ := parts[0].Action.(*HelmRelease)
	if h == nil || h.Uninstall {
		return
	}
	s.testsChart = h.Test
	if h.Test && s.ID.Stage() != Apply {
		l.problems.Addf(s.Path, parts[0].Line, `"test" is for apply/, as a chart's tests run after all other steps`)
		s.testsChart = false
	}
	var sources []Source
	for _, name := range h.ValuesFiles {
		text, _ := s.ReadChartValues(name)
		sources = append(sources, Source{Path: s.Beside(name), Text: text})
	}
	l.findPlaceholders(r, s, sources)
	names := slices.Clone(h.ValuesFiles)
	if h.Chart != "" && !h.Remote() {
		names = append(names, h.Chart)
	}
	for _, name := range names {
		s.chartFiles = append(s.chartFiles, strings.ReplaceAll(globSign.ReplaceAllString(name, `\$0`), "{", `\{`))
	}
}
