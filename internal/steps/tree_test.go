package steps_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/unicode/norm"

	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/test/harness"
)

type files map[string]string

func write(t *testing.T, tree files) string {
	t.Helper()
	s := harness.NewSite(t)
	for name, text := range tree {
		s.Write("mes mises à jour/"+name, text)
	}
	return s.Path("mes mises à jour")
}

type loaded struct {
	*steps.Tree
	Releases []*steps.Release
}

func load(dir string) (loaded, error) {
	var problems steps.Problems
	path, err := steps.FindSettings(dir)
	problems.Add(err)
	settings, err := steps.LoadSettings(path, steps.NeedAll, steps.Caller{Env: func(name string) (string, bool) { return "prod", name == "CLUSTER" }})
	problems.Add(err)
	tree, err := steps.Open(dir, settings)
	problems.Add(err)
	releases, err := tree.ReadAll()
	problems.Add(err)
	return loaded{tree, releases}, problems.Err()
}

// meaning is what a tree says, wherever it lies.
func meaning(t *testing.T, dir string, digests bool) string {
	t.Helper()
	tree, err := load(dir)
	harness.Must(t, err)
	s := tree.Settings
	r := tree.Releases[0]
	terms, err := json.Marshal(r.Terms.Requires["core"].Floors())
	harness.Must(t, err)
	text := fmt.Sprintln(s.Name, s.ClusterName, s.KeepLog, s.Args, r.Version, r.From.Floors(), string(terms), r.Terms.Contract, r.Terms.Accepts)
	for _, step := range r.Steps {
		o := step.Options
		text += fmt.Sprintln(step.ID, o.Timeout, o.Retries, o.From.Floors(), o.IfRan, o.Once, o.Force)
		if digests {
			text += string(step.Digest)
		}
	}
	return text
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := files{
		"step.yaml":                       "name: shop\nclusterName: ${CLUSTER}\nkeepLog: 40\ndefaults: {timeout: 30m}\nargs: {apply: [execute]}\n",
		"v1.11/release.yaml":              "from: 1.10\nrequires: {core: \">=1.20\"}\ncontract: capi/v2\naccepts: [capi/v1]\n",
		"v1.11/migrate/9-copie d'été.sh":  "#!/bin/sh\n# step: from >=v0.2 <v0.3\n# step: retries 2\ntrue\n",
		"v1.11/migrate/10-restaurer.yaml": "# step: if-ran migrate/9-copie d'été.sh\n# step: once\n# step: timeout 1h30m\n# step: force-conflicts always\n",
	}
	dir := write(t, clean)
	harness.Equal(t, "the clean tree", meaning(t, dir, false), `shop prod 40 map[apply:[execute]] v1.11 [v1.10.0] ["v1.20.0"] capi/v2 [capi/v1]
migrate/9-copie d'été.sh 30m0s 2 [v0.2.0]  false 
migrate/10-restaurer.yaml 1h30m0s 0 [] migrate/9-copie d'été.sh true always
`)

	utf16 := func(text string) string {
		encoded, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		harness.Must(t, err)
		return encoded
	}
	for name, save := range map[string]func(string) string{
		"CRLF": strings.NewReplacer("\n", "\r\n").Replace, "BOM": func(text string) string { return "\ufeff" + text }, "UTF-16": utf16,
		"CR": strings.NewReplacer("\n", "\r").Replace,
	} {
		saved := files{}
		for path, text := range clean {
			saved[norm.NFD.String(path)] = save(text)
		}
		harness.Equal(t, name, meaning(t, write(t, saved), true), meaning(t, dir, true))
	}

	harness.Equal(t, "typed another way", meaning(t, write(t, files{
		"Step.YML":                          "---\nName:   Shop  \ncluster-name: \"${CLUSTER}\"\nKEEPLOG: '40'\nDefaults:\n  Timeout: 30 M\nargs:\n  Apply: execute\n",
		"V1.11.0/Release.yaml":              "From: 'V1.10'\nREQUIRES:\n  Core: '>=  v1.20'\ncontract: CAPI/V2\naccepts: capi/v1\n",
		"V1.11.0/Migrate/9-copie d'été.sh":  "#!/bin/sh\n\n#STEP:From  \">= 0.2, < V0.3\"  # old data\n  # step : retries: 2\ntrue\n",
		"V1.11.0/Migrate/10-restaurer.yaml": "---\n# Step: IF_RAN \"9-Copie d'été.sh\"\n# step: ONCE \n# step: timeout=1H 30M\n# step:\tforce-conflicts\tAlways\n",
	}), false), meaning(t, dir, false))
}

func TestAConfigMapVolume(t *testing.T) {
	dir := write(t, files{"..2026_01_01/v1.1/apply/10-a.sh": "true"})
	harness.Must(t, os.Symlink("..2026_01_01", filepath.Join(dir, "..data")))
	harness.Must(t, os.Symlink("..data/v1.1", filepath.Join(dir, "v1.1")))
	tree, err := load(dir)
	harness.Must(t, err)
	harness.Equal(t, "steps", fmt.Sprint(tree.Releases[0].IDs()), "[apply/10-a.sh]")

	harness.Must(t, os.Symlink("gone", filepath.Join(dir, "v1.1/apply/20-b.sh")))
	harness.Must(t, os.Symlink("gone", filepath.Join(dir, "common")))
	_, err = load(dir)
	harness.Contains(t, fmt.Sprint(err), "20-b.sh: is a link that leads nowhere", "common: is a link that leads nowhere")
}

func TestKustomizeFaultsNameTheFileAndNoSecret(t *testing.T) {
	const resource, secret = "resources: [f]", "apiVersion: v1\nkind: Secret\nmetadata: {name: s%s}\nstringData: {p: %s}\n"
	for file, kustomization := range map[string]string{
		fmt.Sprintf(secret, ", annotations: [a: b]", "hunter2"): resource,
		fmt.Sprintf(secret, "", "*hunter2"):                     resource,
		fmt.Sprintf(secret, "", "!!int hunter2"):                resource,
		"p=hunter2\xe9":                                         "secretGenerator: [{name: s, envs: [f]}]",
		"":                                                      "secretGenerator: [{name: s, literals: [hunter2]}]",
	} {
		_, err := load(write(t, files{"v1.1/apply/10-k/kustomization.yaml": kustomization, "v1.1/apply/10-k/f": file}))
		if message := fmt.Sprint(err); !strings.Contains(message, "kustomization.yaml: ") || strings.Contains(message, "hunter2") {
			t.Errorf("%q: %s", file, message)
		}
	}
}

func TestFaultsAndLimits(t *testing.T) {
	many := files{}
	for i := range steps.MaxSteps + 1 {
		many[fmt.Sprintf("v1.1/apply/%d.sh", i)] = ""
	}
	kustomization := func(text string) files { return files{"v1.1/apply/10-k/kustomization.yaml": text} }
	for want, tree := range map[string]files{
		"limit of 1,000 steps":                     many,
		"step.yaml: is larger than the limit of 1": {"step.yaml": strings.Repeat("#", steps.MaxSettingsSize+1)},
		"step.yaml:2: key \"Name\" is already set": {"step.yaml": "name: a\nName: b\n"},
		"step.yaml:2: not valid YAML":              {"step.yaml": "hooks:\n\tcheck: a\n"},
		"step.yaml:2: has a no-break space":        {"step.yaml": "name: a\nkeepLog:\u00a01\n"},
		"a second begins here":                     {"step.yaml": "name: a\n---\nname: b\n"},
		`"faild"; did you mean "failed"?`:          {"step.yaml": "hooks: {faild: a}"},
		`key "path" is missing`:                    {"step.yaml": "configVersion: {file: a}"},
		"keep one of them":                         {"step.yaml": "", "step.yml": ""},
		"quote a value that begins with >":         {"v1.1/release.yaml": "from: >=v1.0\n"},
		`did you mean "release.yaml"?`:             {"v1.1/relase.yaml": ""},
		`did you mean the folder "apply"`:          {"v1.1/aply/10-a.sh": ""},
		"is for manifests, not scripts":            {"v1.1/apply/10-a.sh": "# step: no-wait"},
		"is in a folder of manifests":              {"v1.1/apply/10-a/1.yaml": "", "v1.1/apply/10-a/run.sh": ""},
		"must stand in the folder's first file":    {"v1.1/apply/10-a/1.yaml": "", "v1.1/apply/10-a/2.yaml": "# step: once"},
		`"https://127.0.0.1:1/a.yaml" is remote`:   kustomization("resources: [https://127.0.0.1:1/a.yaml]"),
		`"http://127.0.0.1:1/p" is remote`:         kustomization("patches: [{path: 'http://127.0.0.1:1/p'}]"),
		`release.yalm: is not read`:                {"v1.1/release.yalm": ""},
		`did you mean "step.yaml"?`:                {"steps.yaml": ""},
		"each release needs its own":               {"common/release.yaml": ""},
		"stands beside release.yml":                {"common/release.yaml": "", "common/release.yml": ""},
		"10-top.sh: looks like a step":             {"10-top.sh": ""},
		`"once" must stand in the comments`:        {"v1.1/apply/10-a.sh": "set -e\n# step: once (drops the table)"},
		"kustomization that does not name it":      {"v1.1/apply/10-k/kustomization.yaml": "namePrefix: a", "v1.1/apply/10-k/20-run.sh": ""},
		"plugins, which are not run":               kustomization("generators: [run.yaml]"),
	} {
		_, err := load(write(t, tree))
		harness.Contains(t, fmt.Sprint(err), want)
	}

	dir := write(t, files{"v1.1/apply/10-big.yaml": ""})
	harness.Must(t, os.Truncate(filepath.Join(dir, "v1.1/apply/10-big.yaml"), 1<<40))
	_, err := load(dir)
	harness.Contains(t, fmt.Sprint(err), "limit of 64 MiB")
}

func TestAKustomizationIsBuiltAgainOnlyAfterAnEdit(t *testing.T) {
	const object = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
	dir := write(t, files{
		"common/apply/10-k/kustomization.yaml": "resources: [../../../_base]",
		"_base/kustomization.yaml":             "resources: [a.yaml]",
		"_base/a.yaml":                         object,
		"v1.1/README.md":                       "",
		"v1.2/README.md":                       "",
	})
	tree, err := load(dir)
	harness.Must(t, err)
	step := tree.Releases[0].Steps[0]
	one, err := step.Sources()
	harness.Must(t, err)
	other, err := tree.Releases[1].Steps[0].Sources()
	harness.Must(t, err)
	harness.Equal(t, "the build that two releases share", &one[0].Text[0], &other[0].Text[0])
	// A build takes thousands of allocations.
	if allocations := testing.AllocsPerRun(1, func() { harness.Must(t, step.Verify()) }); allocations > 200 {
		t.Errorf("checking an unchanged kustomization took %.0f allocations", allocations)
	}

	harness.Must(t, os.WriteFile(filepath.Join(dir, "_base/a.yaml"), []byte("# A comment changes nothing.\n"+object), 0o644))
	harness.Must(t, step.Verify())
	harness.Must(t, os.WriteFile(filepath.Join(dir, "_base/a.yaml"), []byte(object+"data: {a: b}\n"), 0o644))
	harness.Contains(t, fmt.Sprint(step.Verify()), "changed after this run was planned")
}
