package catalog_test

import (
	"testing"

	"github.com/step-upgrade/step/internal/ci/catalog"
	"github.com/step-upgrade/step/test/harness"
)

func TestGeneratedFiles(t *testing.T) {
	files, err := catalog.Files()
	harness.Must(t, err)
	harness.Equal(t, "files", len(files), 7)
	for path, text := range files {
		harness.Generated(t, path, text)
	}
}
