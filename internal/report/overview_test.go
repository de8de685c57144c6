package report

import "testing"

func TestRowsAreNamedByWhatTellsThemApart(t *testing.T) {
	for want, rows := range map[string]Overview{
		"app":                {{Name: "app"}},
		"eu, us":             {{Context: "eu", Namespace: "a", Name: "app"}, {Context: "us", Namespace: "b", Name: "app"}},
		"eu/app, us/db":      {{Context: "eu", Name: "app"}, {Context: "us", Name: "db"}},
		"a/app, b/app":       {{Namespace: "a", Name: "app"}, {Namespace: "b", Name: "app"}},
		"eu/a/x, eu/b/x, us": {{Context: "eu", Namespace: "a", Name: "x"}, {Context: "eu", Namespace: "b", Name: "x"}, {Context: "us", Name: "x"}},
	} {
		if got := rows.Names(func(Row) bool { return true }); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
