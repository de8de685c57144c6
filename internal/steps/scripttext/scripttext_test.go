package scripttext_test

import (
	"strings"
	"testing"

	"github.com/step-upgrade/step/internal/steps/scripttext"
	"github.com/step-upgrade/step/test/harness"
)

func TestPaths(t *testing.T) {
	for line, want := range map[string]string{
		`cat "$STEP_RELEASE_DIR/a.txt"`:        "a.txt",
		`. "$(dirname "$0")/../lib/b.sh"`:      "../lib/b.sh",
		`psql -f "${DIR}"/sql/$name.sql`:       "sql/*.sql",
		`helm upgrade --values=chart/c.yaml x`: "chart/c.yaml",
		`cd "$STEP_RELEASE_DIR/$folder"`:       "",
		`curl https://example.com/d /etc/e`:    "",
		`# cat dir/f.txt`:                      "",
	} {
		var got []string
		for _, path := range scripttext.Of([]byte(line)).Paths() {
			if !path.Plain {
				got = append(got, path.Glob)
			}
		}
		harness.Equal(t, "the paths of "+line, strings.Join(got, " "), want)
	}
}

func TestReach(t *testing.T) {
	shop := scripttext.Object{Name: "shop", Kinds: []string{"deployment", "deploy"}}
	for script, want := range map[string][2]scripttext.Reach{
		"kubectl set image deploy/shop app=x":              {scripttext.ByName, scripttext.Untouched},
		"kubectl delete \\\n deployment shop":              {scripttext.ByName, scripttext.ByName},
		"kubectl apply -f extra.yaml":                      {scripttext.Possibly, scripttext.Untouched},
		"name=shop\nkubectl delete deploy \"$name\" --now": {scripttext.Possibly, scripttext.Possibly},
		"kubectl rollout status deploy/shop":               {},
		"kubectl -n shop delete deploy other":              {},
		"kubectl delete pod shop":                          {},
		"kubectl delete deploy shop-old":                   {},
	} {
		text := scripttext.Of([]byte(script))
		harness.Equal(t, "the reach of "+script, [2]scripttext.Reach{text.Changes(shop), text.Deletes(shop)}, want)
	}
}

func TestHasTakesWholeWords(t *testing.T) {
	for line, want := range map[string]bool{"web": true, "webs deploy/web": true, "web.yaml": true, "a.web": false, "web-1": false, "my_web": false} {
		harness.Equal(t, line, scripttext.Text{line}.Has("web"), want)
	}
}
