package commands

import (
	"context"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/ci/catalog"
	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
)

func generateCommand() Command {
	return Command{
		Use:          "generate tekton",
		Short:        "Print the Tekton resources, with your image and the rights to the record, for kubectl apply",
		Group:        GroupSetUp,
		Options:      &generateOptions{installation: catalog.Installation{Namespace: "default"}},
		Args:         generateArguments,
		CompleteArgs: func(*factory.Factory, *cobra.Command) []string { return []string{"tekton"} },
		Examples:     []string{"generate tekton --in ci --image registry.example.com/step:v0.1.0 | kubectl apply -f -"},
		SharedFlags:  []string{"dir", "name", "namespace"},
	}
}

func generateArguments(_ *cobra.Command, args []string) error {
	if len(args) != 1 || !strings.EqualFold(args[0], "tekton") {
		return plan.Usagef("generate takes one argument: tekton")
	}
	return nil
}

type generateOptions struct{ installation catalog.Installation }

func (o *generateOptions) AddFlags(set *pflag.FlagSet) {
	i := &o.installation
	set.Var(flags.Parsed("namespace", &i.Namespace, steps.ParseNamespace).Showing(i.Namespace), "in", "the namespace in which the Pipelines run")
	set.Var(flags.Parsed("image", &i.Image, parseImage), "image", "an image built from step's Dockerfile")
	flags.AddSwitch(set, &i.OpenShift, "openshift", "leave the user and the group to OpenShift")
	flags.AddSwitch(set, &i.AllowAtOnce, "allow-at-once",
		"also grant the rights that a fleet's param at-once needs, in the namespace of the Pipelines")
}

func parseImage(text string) (string, error) {
	image := strings.TrimSpace(text)
	_, err := name.ParseReference(image)
	return image, err
}

func (o *generateOptions) Run(_ context.Context, f *factory.Factory, _ []string) (Result, error) {
	if o.installation.Image == "" {
		return Result{}, plan.Usagef("generate needs --image, such as registry.example.com/step:v0.1.0")
	}
	instance, err := f.Locate(steps.NeedRecord)
	if err != nil {
		return Result{}, err
	}
	o.installation.Component = instance.Settings.Name
	o.installation.RecordNamespace = instance.Namespace
	text, err := o.installation.Resources()
	return Result{View: report.Resources(text)}, err
}
