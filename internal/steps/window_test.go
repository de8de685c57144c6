package steps_test

import (
	"testing"
	"time"

	"github.com/step-upgrade/step/test/harness"
)

func TestWhenAWindowOpens(t *testing.T) {
	const (
		weekend = `{days: [Sat, sunday], from: "22:00", to: "04:00", zone: Europe/Stockholm}`
		early   = `{days: Sun, from: 2:30, to: 05:00, zone: Europe/Stockholm}`
		open    = "0001-01-01T00:00:00Z"
	)
	// In 2026, Stockholm's clocks go from 02:00 to 03:00 on 29 March, and from 03:00 to 02:00 on 25 October.
	for _, c := range []struct{ name, window, at, opens string }{
		{"a second early", weekend, "2026-01-10T21:59:59+01:00", "2026-01-10T22:00:00+01:00"},
		{"at its start", weekend, "2026-01-10T21:00:00Z", open},
		{"past midnight", weekend, "2026-01-11T03:59:59+01:00", open},
		{"at its end", weekend, "2026-01-11T04:00:00+01:00", "2026-01-11T22:00:00+01:00"},
		{"on the morning after its last day", weekend, "2026-01-12T03:00:00+01:00", open},
		{"on the morning of its first day", weekend, "2026-01-10T03:00:00+01:00", "2026-01-10T22:00:00+01:00"},
		{"in the short night", weekend, "2026-03-29T03:59:00+02:00", open},
		{"after the short night", weekend, "2026-03-29T04:00:00+02:00", "2026-03-29T22:00:00+02:00"},
		{"in the long night", weekend, "2026-10-25T03:59:00+01:00", open},
		{"after the long night", weekend, "2026-10-25T04:00:00+01:00", "2026-10-25T22:00:00+01:00"},
		{"before a start that is left out", early, "2026-03-28T12:00:00+01:00", "2026-03-29T03:00:00+02:00"},
		{"before a start that comes twice", early, "2026-10-24T12:00:00+02:00", "2026-10-25T02:30:00+02:00"},
		{
			"when all of it is left out",
			`{days: [Sun], from: "02:00", to: "03:00", zone: Europe/Stockholm}`,
			"2026-03-23T00:00:00+01:00",
			"2026-04-05T02:00:00+02:00",
		},
		{"for whole days, in UTC", `{days: [Mon], from: "00:00", to: "24:00"}`, "2026-01-13T00:00:00Z", "2026-01-19T00:00:00Z"},
		{"without one", `{}`, "2026-01-13T00:00:00Z", open},
	} {
		tree, err := load(write(t, files{
			"step.yaml":      "values: [values.yaml]\nwindow: ${values.window}",
			"values.yaml":    "window: " + c.window,
			"v1.1/README.md": "",
		}))
		harness.Must(t, err)
		release, err := tree.Read(tree.Folders[0].Version)
		harness.Must(t, err)
		at, err := time.Parse(time.RFC3339, c.at)
		harness.Must(t, err)
		harness.Equal(t, c.name, release.Window.Opens(at).Format(time.RFC3339), c.opens)
	}
}
