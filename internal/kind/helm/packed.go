package helm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/getter"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/steps"
)

// This file hands a package what a chart needs beside its step's inputs, and takes that from the package again.

func (a *attempt) packed() *steps.Packed { return a.step.Release.Home(a.step.Step).Packed() }

// keep comes before any subchart is turned off, as a cluster's values may turn it on.
func (a *attempt) keep(ctx context.Context, loaded *chart.Chart) error {
	if a.Keep == nil {
		return nil
	}
	if a.spec.Remote() {
		a.Keep.KeepRemote(a.address().String(), a.fetched[a.address()].archive)
	}
	for _, f := range loaded.Raw {
		if !a.spec.Remote() && isHiddenOnPurpose(f.Name) {
			a.Keep.KeepFile(filepath.Join(a.step.Step.Beside(a.spec.Chart), f.Name))
		}
	}
	_, err := kube.Abandonable(ctx, func() (struct{}, error) { return struct{}{}, a.keepSchemas(loaded) })
	return err
}

// isHiddenOnPurpose reports a file such as .helmignore, which a chart has and its step's inputs lack.
func isHiddenOnPurpose(name string) bool {
	base := path.Base(name)
	isTools := strings.Contains("/"+name, "/.git") || base == ".DS_Store" || strings.HasPrefix(base, "._")
	return strings.Contains("/"+name, "/.") && !isTools && !steps.IsLitter(strings.TrimPrefix(base, "."))
}

func (a *attempt) keepSchemas(c *chart.Chart) error {
	_, err := compileSchema(c, func(address string) ([]byte, error) {
		web, err := getter.Getters().ByScheme("https")
		if err != nil {
			return nil, err
		}
		schema, err := web.Get(address)
		if err != nil {
			return nil, err
		}
		a.Keep.KeepRemote(address, schema.Bytes())
		return schema.Bytes(), nil
	})
	for _, sub := range c.Dependencies() {
		err = cmp.Or(err, a.keepSchemas(sub))
	}
	return err
}

// schemaLoader reads a remote schema.
type schemaLoader func(address string) ([]byte, error)

func (load schemaLoader) Load(address string) (any, error) {
	if strings.HasPrefix(address, "urn:") {
		return true, nil // As in Helm, that allows anything.
	}
	data, err := load(address)
	if err != nil {
		return nil, err
	}
	return jsonschema.UnmarshalJSON(bytes.NewReader(data))
}

// compileSchema returns nil for a chart that has none.
func compileSchema(c *chart.Chart, load schemaLoader) (*jsonschema.Schema, error) {
	if len(c.Schema) == 0 {
		return nil, nil
	}
	const name = "file:///values.schema.json"
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{"http": load, "https": load, "urn": load})
	var schema *jsonschema.Schema
	root, err := jsonschema.UnmarshalJSON(bytes.NewReader(c.Schema))
	if err == nil {
		err = compiler.AddResource(name, root)
	}
	if err == nil {
		schema, err = compiler.Compile(name)
	}
	if err != nil {
		return nil, fmt.Errorf("the schema of %s cannot be read: %w", c.Name(), err)
	}
	return schema, nil
}

// checkPackedSchemas checks the values as Helm would, but with the package's copies of remote schemas.
func (a *attempt) checkPackedSchemas(c *content) error {
	if a.packed() == nil {
		return nil
	}
	all, err := c.withDefaults()
	if err == nil {
		err = checkValues(c.chart, all, a.packed().Fetch)
	}
	if err != nil {
		return renderError{err}
	}
	c.schemasChecked = true
	return nil
}

func checkValues(c *chart.Chart, all map[string]any, load schemaLoader) error {
	schema, err := compileSchema(c, load)
	if schema != nil {
		if fault := schema.Validate(all); fault != nil {
			_, findings, _ := strings.Cut(fault.Error(), "\n")
			err = fmt.Errorf("the values do not meet the schema of %s:\n%s", c.Name(), findings)
		}
	}
	for _, sub := range c.Dependencies() {
		if own, has := all[sub.Name()].(map[string]any); has {
			err = errors.Join(err, checkValues(sub, own, load))
		}
	}
	return err
}
