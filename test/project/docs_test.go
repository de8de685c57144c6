package project_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"

	"github.com/step-upgrade/step/test/harness"
)

func TestTheReadmesTranscript(t *testing.T) {
	s := harness.FileSite(t)
	s.Copy("examples/demo")
	s.Follow(harness.Block{Language: "console", Text: harness.BlockUnder(t, "README.md", "When a step fails", "console")})
}

func TestTheShopsReadme(t *testing.T) {
	s := harness.NewSite(t)
	s.Copy("examples/shop")
	s.Shell(0, harness.Blocks(t, "examples/shop/README.md")[0].Text).Says("storage: 20Gi").Omits("arning")
}

// The blocks that a page has its reader save are checked where that page is followed.
func TestEveryTaskPageIsFollowed(t *testing.T) {
	var tests string
	for _, file := range []string{"apiserver/tasks_test.go", "apiserver/support_test.go", "fleet/waves_test.go", "e2e/docs_test.go"} {
		tests += harness.RepoFile(t, "test/"+file)
	}
	taskPages := 0
	for _, page := range harness.Pages(t) {
		isTask := strings.HasPrefix(page, "docs/tasks/")
		if isTask {
			taskPages++
		}
		if isTask || slices.ContainsFunc(harness.Blocks(t, page), func(b harness.Block) bool { return b.File != "" }) {
			harness.Contains(t, tests, `.Page("`+page)
		}
	}
	if taskPages == 0 {
		t.Fatal("docs/tasks has no pages")
	}
}

func TestTheDocsListEverySetting(t *testing.T) {
	for file, heading := range map[string]string{"step": "Keys of the tree", "release": "Keys of a release"} {
		var schema struct{ Properties map[string]any }
		harness.Must(t, json.Unmarshal([]byte(harness.RepoFile(t, "schemas/"+file+".schema.json")), &schema))
		_, section, _ := strings.Cut(harness.RepoFile(t, "docs/settings.md"), "\n## "+heading+"\n")
		section, _, _ = strings.Cut(section, "\n## ")
		var listed []string
		for _, row := range regexp.MustCompile("(?m)^\\| `(\\w+)` \\|").FindAllStringSubmatch(section, -1) {
			listed = append(listed, row[1])
		}
		slices.Sort(listed)
		if keys := slices.Sorted(maps.Keys(schema.Properties)); len(keys) == 0 || !slices.Equal(listed, keys) {
			t.Errorf("docs/settings.md lists these keys of %s.yaml:\n%v\nIts schema has:\n%v", file, listed, keys)
		}
	}
}

func TestTheIndexOfTheDocsHasEveryPage(t *testing.T) {
	index := harness.RepoFile(t, "docs/README.md")
	for _, page := range harness.Pages(t) {
		name, inDocs := strings.CutPrefix(page, "docs/")
		if inDocs && name != "README.md" && !strings.Contains(index, "]("+name+")") {
			t.Errorf("docs/README.md has no link to %s", name)
		}
	}
}

const unusedCluster = "{current-context: prod, contexts: [{name: prod, context: {cluster: c}}], clusters: [{name: c, cluster: {server: 'https://cluster.invalid'}}]}"

func TestYAMLInTheDocs(t *testing.T) {
	t.Parallel()
	for _, page := range harness.Pages(t) {
		for _, block := range harness.Blocks(t, page) {
			s := harness.NewSite(t)
			s.Write("upgrades/v1.1/README.md", "")
			s.Write("upgrades/values.yaml", "")
			s.Write("upgrades/clusters/prod.yaml", harness.Blocks(t, "docs/values.md")[1].Text)
			s.Write("upgrades/step.yaml", harness.Blocks(t, "docs/values.md")[0].Text)
			switch text := block.Text; {
			case block.File != "":
				continue
			case block.Language == "sh":
				s.Write("block", text)
				s.Shell(0, "bash -n block")
				continue
			case block.Language == "bash":
				s.Write("upgrades/v1.1/apply/10-step.sh", text)
			case block.Language != "yaml":
				continue
			case strings.HasPrefix(text, "web:"): // It is the cluster's file above.
			case strings.HasPrefix(text, "apiVersion: tekton"):
				checkResource(t, page, text)
			case strings.HasPrefix(text, "- "):
				checkWorkflowSteps(t, page, text)
			case strings.HasPrefix(text, "jobs:"):
				var workflow struct {
					Jobs map[string]struct{ Steps []struct{ Run string } }
				}
				harness.Must(t, yaml.Unmarshal([]byte(text), &workflow))
				s.Remove("upgrades/step.yaml")
				s.Step(0, "baseline", "v1.0", "--state-file", "state.json")
				s.With("STEP_STATE_FILE=state.json", "GITHUB_WORKSPACE="+s.Dir, "CLUSTER="+unusedCluster).Shell(0, workflow.Jobs["upgrade"].Steps[1].Run).Says("v1.1.0 is applied")
			case strings.HasPrefix(text, "waves:"):
				s.Write("upgrades/fleet.yaml", text)
			case strings.HasPrefix(text, "images:\n  - "):
				checkImageOverlay(t, s, text)
			case strings.HasPrefix(text, "apiVersion:"):
				s.Write("upgrades/v1.1/apply/10-step.yaml", text)
			case strings.HasPrefix(text, "# migrate/"):
				s.Write("upgrades/v1.1/migrate/10-scale-down.yaml", harness.BlockUnder(t, "docs/actions.md", "Actions", "yaml"))
				s.Write("upgrades/v1.1/"+strings.Fields(text)[1], text)
			case strings.HasPrefix(text, "from:"), strings.HasPrefix(text, "requires:"):
				s.Write("upgrades/v1.1/release.yaml", text)
			default:
				s.Write("upgrades/step.yaml", text)
			}
			s.Step(0, "validate")
		}
	}
}

func checkWorkflowSteps(t *testing.T, page, text string) {
	var action struct{ Inputs map[string]*struct{} }
	harness.Must(t, yaml.Unmarshal([]byte(harness.RepoFile(t, "action.yml")), &action))
	var steps []struct {
		Uses string
		With map[string]string
	}
	harness.Must(t, yaml.Unmarshal([]byte(text), &steps))
	for _, step := range steps {
		for input := range step.With {
			if strings.Contains(step.Uses, "/step") && input != "args" && action.Inputs[input] == nil {
				t.Errorf("%s: there is no input %s", page, input)
			}
		}
	}
}

func checkImageOverlay(t *testing.T, s *harness.Site, text string) {
	base, err := filepath.Rel(s.Dir, filepath.Join(harness.Root(), "pipelines"))
	harness.Must(t, err)
	s.Write("kustomization.yaml", "resources: ["+base+"]\n"+text)
	resources, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), s.Dir)
	harness.Must(t, err)
	built, err := resources.AsYaml()
	harness.Must(t, err)
	if strings.Contains(string(built), "localhost/step") || !strings.Contains(string(built), "registry.example.com/step:") {
		t.Errorf("the overlay does not replace every default image:\n%s", built)
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	for _, page := range harness.Pages(t) {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(harness.RepoFile(t, page), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			_, err := os.Stat(filepath.Join(harness.Root(), target))
			if err != nil || (link[2] != "" && !strings.Contains(strings.ToLower(harness.RepoFile(t, target)), "# "+strings.ReplaceAll(link[2], "-", " ")+"\n")) {
				t.Errorf("%s: %s leads nowhere", page, link[0])
			}
		}
	}
}
