package cli_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

const configMap = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}\n"

func TestReadingATreeIsBounded(t *testing.T) {
	aliases := "a0: &a0 [x]\n"
	for i := range 12 {
		aliases += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	const kustomization = "echo 'resources: [a.yaml]' >kustomization.yaml; "
	for says, prepare := range map[string]string{
		"aliases expand":     kustomization + "cp $OLDPWD/aliases a.yaml",
		"its YAML aliases":   "cp $OLDPWD/aliases a.yaml",
		"not a regular file": kustomization + "mkfifo a.yaml",
		"link":               "echo '{}' >a.yaml; ln -s . l1; ln -s . l2; ln -s . l3",
	} {
		t.Run(says, func(t *testing.T) {
			s := harness.FileSite(t)
			s.Write("aliases", aliases)
			s.Shell(0, "mkdir -p upgrades/v1.1/apply/10-d; cd upgrades/v1.1/apply/10-d; "+prepare)
			s.Step(2, "validate").Says(says)
		})
	}
}

func TestKustomizesOwnTransformersAreNoPlugins(t *testing.T) {
	s := harness.FileSite(t)
	const folder = "upgrades/v1.1/apply/10-app/"
	s.Write(folder+"kustomization.yaml", "resources: [a.yaml]\ntransformers: [t.yaml]\n")
	s.Write(folder+"a.yaml", configMap)
	s.Write(folder+"t.yaml", "{apiVersion: builtin, kind: AnnotationsTransformer, metadata: {name: t}, annotations: {step.upgrade/num-versions: '2'}, fieldSpecs: [{path: metadata/annotations, create: true}]}")
	s.Step(0, "validate").Says("has num-versions, which does nothing")
	s.Write(folder+"t.yaml", "{apiVersion: example.com/v1, kind: Mine, metadata: {name: t}}")
	s.Step(2, "validate").Says("plugin")
}

func TestNoSettingDoesNothingInSilence(t *testing.T) {
	for settings, says := range map[string]string{
		"ready: [{kind: Bakup.velero.io, when: 'true'}]":                                     `no manifest has an object of the kind "Bakup.velero.io"`,
		"references: [{kind: Thing, path: spec.ref, to: Secrt}]":                             `no manifest has a versioned object of the kind "Secrt"`,
		"references: [{kind: Thing, path: spec.rfe, to: Secret}]":                            "no Thing in the manifests has a name at spec.rfe",
		"references: [{kind: things.example.com, path: '{.spec.refs[].name}', to: secrets}]": "whose new version comes only in a later step",
		"references: [{kind: Thing.example.com, path: spec.refs.name, to: Secret}]":          "whose new version comes only in a later step",
		"ignore: [nothing.txt]":     `"nothing.txt" matches nothing`,
		"config: [../nothing.yaml]": "nothing.yaml",
	} {
		t.Run(settings, func(t *testing.T) {
			s := harness.FileSite(t)
			s.Write("upgrades/step.yaml", settings)
			s.Write("upgrades/v1.1/apply/10-a.yaml", "{apiVersion: example.com/v1, kind: Thing, metadata: {name: a}, spec: {refs: [{name: s}]}}")
			s.Write("upgrades/v1.1/apply/20-b.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: s, annotations: {step.upgrade/versioned: true}}}")
			code := 0
			if strings.Contains(says, "later step") {
				code = 2
			}
			s.Step(code, "validate").Says(says)
		})
	}
}
