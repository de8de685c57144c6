package helm

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/steps/values"
)

// This file merges the values of a step.

// mergeValues joins the files and the step's own values as helm -f does. Nothing comes from an earlier revision.
func (a *attempt) mergeValues() ([]byte, error) {
	merged := map[string]any{}
	replacer := values.Replacer{Scope: a.step.Scope()}
	for _, name := range a.spec.ValuesFiles {
		text, err := a.step.Step.ReadChartValues(name)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, missingError{fmt.Errorf("valuesFiles: there is no file %s", a.step.Step.Beside(name))}
		} else if err != nil {
			return nil, err
		}
		file, err := loadValues(text)
		if err == nil {
			file, err = replacer.Object(file)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", a.step.Step.Beside(name), err)
		}
		merged = loader.MergeMaps(merged, file)
	}
	if unknown := replacer.Uses.Unknown(); unknown != nil {
		return nil, driver.UnknownError{Placeholder: unknown}
	}
	return json.Marshal(loader.MergeMaps(merged, a.spec.Values))
}

// loadValues ends the text with a newline. Without one, Helm's reader drops a last line whose length is a multiple of 4096.
func loadValues(text []byte) (map[string]any, error) {
	if !bytes.HasSuffix(text, []byte("\n")) {
		text = append(slices.Clip(text), '\n')
	}
	return loader.LoadValues(bytes.NewReader(text))
}
