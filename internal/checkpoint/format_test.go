package checkpoint_test

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/test/harness"
)

// The binary of commit ae5addd wrote these records, one to a line, for the trees in test/cli/testdata/ae5addd.
// Only the names of users, hosts and folders were replaced. They are never edited.
func TestFrozenRecordsOpenWhole(t *testing.T) {
	paths, err := filepath.Glob("testdata/ae5addd/*.json")
	harness.Must(t, err)
	harness.Equal(t, "files", len(paths), 15)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			data, err := os.ReadFile(path)
			harness.Must(t, err)
			for line := range bytes.Lines(data) {
				r, err := checkpoint.Decode(line)
				harness.Must(t, err)
				again, err := checkpoint.Encode(r)
				harness.Must(t, err)
				if diff := cmp.Diff(string(line), string(again)); diff != "" {
					t.Errorf("written again:\n%s", diff)
				}
				for _, fields := range unknownFields(reflect.ValueOf(r)) {
					t.Errorf("only carried along, and no longer understood: %s", fields)
				}
			}
		})
	}
}

// unknownFields lists each [checkpoint.Extra] within a value. A field that is renamed would survive a round trip in there.
func unknownFields(v reflect.Value) (found []string) {
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			return nil
		}
		if v.Type() == reflect.TypeFor[checkpoint.Extra]() {
			return []string{string(v.Elem().Bytes())}
		}
		return unknownFields(v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Type().Field(i).IsExported() {
				found = append(found, unknownFields(v.Field(i))...)
			}
		}
	case reflect.Slice, reflect.Map:
		for _, item := range v.Seq2() {
			found = append(found, unknownFields(item)...)
		}
	}
	return found
}
