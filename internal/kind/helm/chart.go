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
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/step-upgrade/step/internal/kind/manifest"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/steps/values"
)

// This file loads a step's chart and its values.

// content is a chart with its values. Helm's library edits both as it works, so each use gets its own copy.
type content struct {
	load   func() (*chart.Chart, error)
	merged map[string]any
	// digest is the same for the same chart and values, however the step's file or its checkout are written.
	digest string
	title  string
	// crds are those of crds/ that are to be applied, and spared those that are left alone.
	crds, spared []*manifest.Object
	// asksCluster is set if rendering may depend on what the cluster has.
	asksCluster bool
}

// missingError is a file that is not there, and that a prepare step may yet write.
type missingError struct{ error }

// unknownError is a value that only the run will know.
type unknownError struct{ placeholder string }

func (e unknownError) Error() string { return e.placeholder + " is not known until its step runs" }

// values is a copy of the merged values.
func (c *content) values() map[string]any { return runtime.DeepCopyJSON(c.merged) }

func (a *attempt) loadContent(ctx context.Context) (*content, error) {
	c := &content{}
	var err error
	if c.load, err = a.source(ctx); err != nil {
		return nil, err
	}
	loaded, err := kube.Abandonable(ctx, c.load)
	if err != nil {
		return nil, fmt.Errorf("the chart cannot be loaded: %w", err)
	}
	if err := a.checkChart(loaded); err != nil {
		return nil, err
	}
	config, err := a.mergeValues()
	if err != nil {
		return nil, err
	}
	// As from a file, all numbers become floats.
	if err := json.Unmarshal(config, &c.merged); err != nil {
		return nil, fmt.Errorf("the values cannot be read: %w", err)
	}
	c.digest, c.title, c.asksCluster = digestOf(loaded, config), loaded.Name()+" "+loaded.Metadata.Version, asksCluster(loaded)
	if err := chartutil.ProcessDependencies(loaded, c.values()); err != nil {
		return nil, fmt.Errorf("the chart cannot be rendered: %w", err)
	}
	var sources []steps.Source
	for _, crd := range loaded.CRDObjects() {
		sources = append(sources, steps.Source{Path: path.Clean(crd.Filename), Text: crd.File.Data})
	}
	switch c.crds, err = a.Library.ParseChart(sources, a.Namespace, 1); {
	case a.SkipCRDs:
		c.crds, c.spared = nil, c.crds
		return c, nil
	case err != nil || a.Applier == nil || a.Adopt:
		return c, err
	}
	a.spareOthersCRDs(ctx, c)
	return c, nil
}

// wanted adds the CRDs to a revision's objects, as one may have moved from templates/ to crds/.
func (c *content) wanted(objects []*manifest.Object) []*manifest.Object {
	return slices.Concat(objects, c.crds, c.spared)
}

func (a *attempt) source(ctx context.Context) (func() (*chart.Chart, error), error) {
	if a.Remote() {
		archive, err := a.fetch(ctx, address{a.HelmRelease.Chart, a.Repo, a.Version, a.PlainHTTP})
		return func() (*chart.Chart, error) { return loader.LoadArchive(bytes.NewReader(archive)) }, err
	}
	location := a.Step.Beside(a.HelmRelease.Chart)
	switch info, err := os.Stat(location); {
	case errors.Is(err, fs.ErrNotExist) && a.Version != "" && !strings.HasPrefix(a.HelmRelease.Chart, "."):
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
	switch err := action.CheckDependencies(c, required); {
	case a.Version != "" && strings.TrimPrefix(a.Version, "v") != strings.TrimPrefix(c.Metadata.Version, "v"):
		return fmt.Errorf("the chart has the version %s, not %s", c.Metadata.Version, a.Version)
	case c.Metadata.Type == "library":
		return errors.New("library charts are not installable")
	case err != nil && (a.Remote() || strings.HasSuffix(a.HelmRelease.Chart, "gz")):
		return fmt.Errorf("the chart lacks dependencies: %w; package it again, with: helm package --dependency-update", err)
	case err != nil:
		return missingError{fmt.Errorf("the chart lacks dependencies: %w; run: helm dependency build %s", err, shellescape.Quote(a.Step.Beside(a.HelmRelease.Chart)))}
	}
	return nil
}

// mergeValues joins the files and the step's own values as helm -f does. Nothing comes from an earlier revision.
func (a *attempt) mergeValues() ([]byte, error) {
	merged, replacer := map[string]any{}, values.Replacer{Scope: a.Scope}
	for _, name := range a.ValuesFiles {
		text, err := a.Step.ReadChartValues(name)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, missingError{fmt.Errorf("valuesFiles: there is no file %s", a.Step.Beside(name))}
		} else if err != nil {
			return nil, err
		}
		file, err := loadValues(text)
		if err == nil {
			file, err = replacer.Object(file)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", a.Step.Beside(name), err)
		}
		merged = loader.MergeMaps(merged, file)
	}
	if a.Mask.LearnValues(replacer.Uses); replacer.Uses.Unknown() != nil {
		return nil, unknownError{replacer.Uses.Unknown().Text}
	}
	return json.Marshal(loader.MergeMaps(merged, a.Values))
}

// loadValues ends the text with a newline. Without one, Helm's reader drops a last line whose length is a multiple of 4096.
func loadValues(text []byte) (map[string]any, error) {
	if !bytes.HasSuffix(text, []byte("\n")) {
		text = append(slices.Clip(text), '\n')
	}
	return loader.LoadValues(bytes.NewReader(text))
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
	return c.Metadata.KubeVersion != "" || slices.ContainsFunc(c.Dependencies(), asksCluster) || slices.ContainsFunc(c.Templates, func(f *common.File) bool {
		return bytes.Contains(f.Data, []byte("lookup")) || bytes.Contains(f.Data, []byte(".Capabilities"))
	})
}
