package helm

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"helm.sh/helm/v4/pkg/action"
	anychart "helm.sh/helm/v4/pkg/chart"
	"helm.sh/helm/v4/pkg/chart/common"
	valuesutil "helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/steps"
)

// This file loads a step's chart.

// content is a chart with its values.
type content struct {
	// chart lacks the subcharts that the values turn off. Its Raw files are as they were read.
	chart  *chart.Chart
	merged map[string]any
	// digest is the same for the same chart and values, however the step's file or its checkout are written.
	digest string
	title  string
	// crds are those of crds/ that are to be applied, and spared those that are left alone.
	crds, spared []*object.Object
	// asksCluster is set if rendering may depend on what the cluster has.
	asksCluster bool
	// asksIfUpgrade is set if an upgrade may have other objects than an installation.
	asksIfUpgrade bool
	// schemasChecked is set if Helm must not check the values, as it would fetch schemas for that.
	schemasChecked bool
}

// missingError is a file that is not there, and that a prepare step may yet write.
type missingError struct{ error }

// values is a copy of the merged values, as Helm's library edits them.
func (c *content) values() map[string]any { return runtime.DeepCopyJSON(c.merged) }

// withDefaults is the values as the templates see them.
func (c *content) withDefaults() (map[string]any, error) {
	return valuesutil.CoalesceValues(c.chart, c.values())
}

func (a *attempt) loadContent(ctx context.Context) (*content, error) {
	if a.rollsBack() {
		if c := a.storedContent(); c != nil {
			return c, nil
		}
	}
	load, err := a.source(ctx)
	if err != nil {
		return nil, err
	}
	loaded, err := kube.Abandonable(ctx, load)
	if err != nil {
		return nil, fmt.Errorf("the chart cannot be loaded: %w", err)
	}
	a.Mask.LearnName(loaded.Metadata.Version)
	if err := a.checkChart(loaded); err != nil {
		return nil, err
	}
	config, err := a.mergeValues()
	if err != nil {
		return nil, err
	}
	c := &content{chart: loaded}
	// As from a file, all numbers become floats.
	if err := json.Unmarshal(config, &c.merged); err != nil {
		return nil, fmt.Errorf("the values cannot be read: %w", err)
	}
	c.digest = digestOf(loaded, config)
	if a.spec.ClientSide {
		c.digest = shortHash(c.digest, "client-side")
	}
	if a.images() != nil {
		c.digest = shortHash(c.digest, a.images().Identity())
	}
	if a.rollsBack() {
		c.digest = a.backDigest()
	}
	c.title = loaded.Name() + " " + loaded.Metadata.Version
	c.asksCluster = asksCluster(loaded)
	c.asksIfUpgrade = mentions(loaded, "IsUpgrade", "IsInstall")
	if err := a.keep(ctx, loaded); err != nil {
		return nil, err
	}
	if err := chartutil.ProcessDependencies(loaded, c.values()); err != nil {
		return nil, fmt.Errorf("the chart cannot be rendered: %w", err)
	}
	if err := a.checkPackedSchemas(c); err != nil {
		return nil, err
	}
	var sources []steps.Source
	for _, crd := range loaded.CRDObjects() {
		sources = append(sources, steps.Source{Path: path.Clean(crd.Filename), Text: crd.File.Data, Rendered: true})
	}
	c.crds, err = a.parse(sources, a.spec.Namespace, 1)
	for _, crd := range c.crds {
		a.relocate(crd.Object)
	}
	switch {
	case a.spec.SkipCRDs:
		c.spared = c.crds
		c.crds = nil
		return c, nil
	case err != nil || a.cluster == nil || a.step.Adopts() || a.rollsBack():
		return c, err
	}
	return c, a.spareOthersCRDs(ctx, c)
}

func (a *attempt) source(ctx context.Context) (func() (*chart.Chart, error), error) {
	if a.spec.Remote() {
		remote, err := a.fetch(ctx)
		return func() (*chart.Chart, error) { return loader.LoadArchive(bytes.NewReader(remote.archive)) }, err
	}
	location := a.step.Step.Beside(a.spec.Chart)
	switch info, err := os.Stat(location); {
	case errors.Is(err, fs.ErrNotExist) && a.spec.Version != "" && !strings.HasPrefix(a.spec.Chart, "."):
		return nil, missingError{fmt.Errorf(`there is no chart at %s; for one in a repository, give its name as "chart" and the URL as "repo"`, location)}
	case errors.Is(err, fs.ErrNotExist):
		return nil, missingError{fmt.Errorf("there is no chart at %s", location)}
	case err != nil:
		return nil, err
	case !info.IsDir() && !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is neither a folder nor an archive", location)
	}
	return func() (*chart.Chart, error) { return loader.Load(location) }, nil
}

func (a *attempt) checkChart(c *chart.Chart) error {
	var required []anychart.Dependency
	for _, dependency := range c.Metadata.Dependencies {
		required = append(required, dependency)
	}
	err := action.CheckDependencies(c, required)
	switch {
	case a.spec.Version != "" && strings.TrimPrefix(a.spec.Version, "v") != strings.TrimPrefix(c.Metadata.Version, "v"):
		return fmt.Errorf("the chart has the version %s, not %s", c.Metadata.Version, a.spec.Version)
	case c.Metadata.Type == "library":
		return errors.New("library charts are not installable")
	case err != nil && (a.spec.Remote() || strings.HasSuffix(a.spec.Chart, "gz")):
		return fmt.Errorf("the chart lacks dependencies: %w; package it again, with: helm package --dependency-update", err)
	case err != nil:
		return missingError{fmt.Errorf("the chart lacks dependencies: %w; run: helm dependency build %s", err, shellescape.Quote(a.step.Step.Beside(a.spec.Chart)))}
	}
	return nil
}

func digestOf(c *chart.Chart, config []byte) string {
	files := slices.SortedFunc(slices.Values(c.Raw), func(a, b *common.File) int { return strings.Compare(a.Name, b.Name) })
	parts := []string{string(config)}
	for _, f := range files {
		if !steps.IsLitter(path.Base(f.Name)) {
			parts = append(parts, f.Name, strings.ReplaceAll(string(f.Data), "\r\n", "\n"))
		}
	}
	return shortHash(parts...)
}

// shortHash fits a label.
func shortHash(parts ...string) string {
	h := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(h, "%d:%s", len(part), part)
	}
	return hex.EncodeToString(h.Sum(nil)[:16])
}

func asksCluster(c *chart.Chart) bool {
	return c.Metadata.KubeVersion != "" || mentions(c, "lookup", ".Capabilities")
}

// mentions reports whether a template of a chart or of its subcharts has one of some words.
func mentions(c *chart.Chart, words ...string) bool {
	inFile := func(f *common.File) bool {
		return slices.ContainsFunc(words, func(word string) bool { return bytes.Contains(f.Data, []byte(word)) })
	}
	inChart := func(sub *chart.Chart) bool { return mentions(sub, words...) }
	return slices.ContainsFunc(c.Templates, inFile) || slices.ContainsFunc(c.Dependencies(), inChart)
}
