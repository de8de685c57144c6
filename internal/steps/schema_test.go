package steps_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"sigs.k8s.io/yaml"

	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/test/harness"
)

func TestGeneratedSchemas(t *testing.T) {
	for name, schema := range steps.Schemas() {
		text, err := json.MarshalIndent(schema, "", "  ")
		harness.Must(t, err)
		harness.Generated(t, "schemas/"+name, string(text)+"\n")
	}
}

func TestSchemasAcceptTheExamplesAndRefuseTypos(t *testing.T) {
	for _, name := range []string{"step", "release"} {
		schema, err := jsonschema.NewCompiler().Compile(filepath.Join(harness.Root(), "schemas", name+".schema.json"))
		harness.Must(t, err)
		validate := func(text []byte) error {
			data, err := yaml.YAMLToJSON(text)
			harness.Must(t, err)
			value, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
			harness.Must(t, err)
			return schema.Validate(value)
		}
		examples, err := doublestar.FilepathGlob(filepath.Join(harness.Root(), "examples/**", name+".yaml"))
		if err != nil || len(examples) == 0 {
			t.Fatalf("no examples: %v", err)
		}
		for _, path := range examples {
			text, err := os.ReadFile(path)
			harness.Must(t, err)
			harness.Must(t, validate(text))
		}
		if validate([]byte("typo: 1")) == nil {
			t.Errorf("%s accepts an unknown key", name)
		}
	}
}
