package steps

import (
	"reflect"
	"strings"
	"testing"

	"github.com/step-upgrade/step/internal/steps/document"
)

func FuzzOptions(f *testing.F) {
	f.Add("#!/bin/sh\n# step: timeout 10m\n# Step : FROM \">=v0.2 <v0.3\" # why\n# step: once\n")
	f.Add("---\n# step: retries=3\n# step: if-ran 10-a.sh\n// step: force-conflicts always\nkind: x\n# step: outage 1h\n")
	f.Fuzz(func(t *testing.T, text string) {
		read := func(text string) (Options, bool) {
			var o Options
			var problems Problems
			parseOptions("file", document.NewReader(strings.NewReader(text)), Manifest, &o, &problems)
			return o, problems.Err() == nil
		}
		clean, ok := read("\n" + text)
		if ok && (clean.Timeout < 0 || clean.Retries < 0 || (clean.Once && clean.Retries > 0)) {
			t.Fatalf("accepted %+v", clean)
		}
		if strings.ToValidUTF8(text, "") != text {
			return
		}
		if windows, same := read("\ufeff\r\n" + strings.ReplaceAll(text, "\n", "\r\n")); same != ok || !reflect.DeepEqual(windows, clean) {
			t.Fatalf("with CRLF and a BOM: %+v, not %+v", windows, clean)
		}
	})
}
