package version_test

import (
	"testing"

	"github.com/step-upgrade/step/internal/version"
)

func parse(t *testing.T, text string) version.Version {
	t.Helper()
	v, err := version.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"1.1": "v1.1.0", "V1.10": "v1.10.0", "v1.1.2+build.5": "v1.1.2", "24.04": "v24.4.0", "v2.0-rc.1": "v2.0.0-rc.1",
		"v1.1-5-gabc1234": "v1.1.0-5-gabc1234", "v1.1.0-rc.1-2-gabc1234-dirty": "v1.1.0-rc.1-2-gabc1234-dirty",
		"": "", "1": "", "1234567": "", "main": "", "vv1.1": "", "1.2.3.4": "", "1.2.3-": "", "1.99999999999": "",
	} {
		if v, err := version.Parse(text); v.String() != want || (err == nil) != (want != "") {
			t.Errorf("Parse(%q) = %q, %v; want %q", text, v, err, want)
		}
	}
	for _, text := range []string{"v1.31.2-eks-7f9249a", "v1.31.2+k3s1", "v1.31.2-gke.1000"} {
		if v, _ := version.ParseKubernetes(text); v.String() != "v1.31.2" {
			t.Errorf("ParseKubernetes(%q) = %q", text, v)
		}
	}
}

func TestOrder(t *testing.T) {
	ascending := []string{"1.1.0-rc.1", "1.1.0-rc.1-3-gaaaa", "1.1", "1.1.0-9-gffff", "1.1.0-10-gaaaa", "1.1.1", "1.2", "1.10", "2.0"}
	for i, text := range ascending[1:] {
		if parse(t, ascending[i]).Compare(parse(t, text)) >= 0 {
			t.Errorf("%s is not before %s", ascending[i], text)
		}
	}
}

func TestRanges(t *testing.T) {
	for _, c := range []struct {
		text    string
		in, out []string
	}{
		{"v0.2", []string{"0.2", "0.2.9", "0.2.0-rc.1"}, []string{"0.1.9", "0.3", "0.20"}},
		{"V0.2.x", []string{"0.2.9"}, []string{"0.3"}},
		{"0.2.1", []string{"0.2.1", "0.2.1-4-gabcd"}, []string{"0.2", "0.2.2"}},
		{">= v0.2,  <  0.3", []string{"0.2", "0.2.9"}, []string{"0.1", "0.3.0-rc.1", "0.3"}},
		{">1.1 <=1.3", []string{"1.2", "1.3.9"}, []string{"1.1.9", "1.4"}},
		{"<2 !=1.5 || 3.0.1", []string{"1.9", "3.0.1"}, []string{"1.5.2", "2.0", "3.0"}},
	} {
		r, err := version.ParseRange(c.text)
		if err != nil {
			t.Fatal(err)
		}
		for i, text := range append(c.in, c.out...) {
			if r.Contains(parse(t, text)) != (i < len(c.in)) {
				t.Errorf("%q is wrong about %s", c.text, text)
			}
		}
	}
	for _, text := range []string{"", ">=", "1.1 ||", "~1.1", "1.1 1.2", "1.1 - 1.2", "=>1.1", "latest"} {
		if _, err := version.ParseRange(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func FuzzParseRange(f *testing.F) {
	f.Add(">=v0.2 <v0.3 || 1.x", "v0.2.4-3-gabcd")
	f.Add("!= '1.2.3-rc.1', <2", "1.2")
	f.Fuzz(func(t *testing.T, text, versionText string) {
		r, rangeErr := version.ParseRange(text)
		v, err := version.Parse(versionText)
		if err != nil || rangeErr != nil {
			return
		}
		// The record keeps both as text.
		again, err := version.ParseRange(r.String())
		if err != nil || again.Contains(parse(t, v.String())) != r.Contains(v) || parse(t, v.String()) != v {
			t.Fatalf("%q and %q change when stored: %v", text, versionText, err)
		}
		if r.Contains(v) && !r.Ahead(v) {
			t.Fatalf("%q contains %s, but is behind it", text, v)
		}
	})
}
