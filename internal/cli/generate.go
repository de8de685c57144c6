package cli

import (
	"context"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/spf13/cobra"

	"github.com/step-upgrade/step/internal/ci/catalog"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
)

func (a *app) generateCommand() *cobra.Command {
	o := catalog.Installation{Namespace: "default"}
	cmd := &cobra.Command{
		Use: "generate tekton", Short: "Print the Tekton resources, with your image and the rights to the record, for kubectl apply", ValidArgs: []string{"tekton"},
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || !strings.EqualFold(args[0], "tekton") {
				return plan.Usagef("generate takes one argument: tekton")
			}
			return nil
		},
	}
	cmd.Flags().Var(&value{kind: "namespace", text: o.Namespace, accept: func(text string) (err error) { o.Namespace, err = steps.ParseNamespace(text); return err }},
		"in", "the namespace in which the Pipelines run")
	cmd.Flags().Var(&value{kind: "image", accept: func(text string) error {
		o.Image = strings.TrimSpace(text)
		_, err := name.ParseReference(o.Image)
		return err
	}}, "image", "an image built from step's Dockerfile")
	addSwitch(cmd.Flags(), &o.OpenShift, "openshift", "leave the user and the group to OpenShift")
	addSwitch(cmd.Flags(), &o.AllowAtOnce, "allow-at-once", "also grant the rights that a fleet's param at-once needs, in the namespace of the Pipelines")
	return a.runs(cmd, func(context.Context, []string) (result, error) {
		if o.Image == "" {
			return result{}, plan.Usagef("generate needs --image, such as registry.example.com/step:v0.1.0")
		}
		s, err := a.locate(steps.NeedRecord)
		if err != nil {
			return result{}, err
		}
		o.Component, o.RecordNamespace = s.settings.Name, s.namespace
		text, err := o.Resources()
		return result{view: report.Resources(text)}, err
	})
}
