package commands

import (
	"context"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/ci/catalog"
	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/fleet"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
)

func generateCommand() Command {
	return Command{
		Use:          "generate tekton|github",
		Short:        "Print the Tekton resources, with your image and the rights to the record, for kubectl apply; or a fleet's Pipeline or workflow",
		Group:        GroupSetUp,
		Options:      &generateOptions{installation: catalog.Installation{Namespace: "default"}},
		Args:         generateArguments,
		CompleteArgs: func(*factory.Factory, *cobra.Command) []string { return []string{"tekton", "github"} },
		Examples: []string{
			"generate tekton --in ci --image registry.example.com/step:v0.1.0 | kubectl apply -f -",
			"generate github --fleet --image registry.example.com/step:v0.1.0 >.github/workflows/fleet.yml",
		},
		SharedFlags: []string{"dir", "name", "namespace", "kubeconfig"},
	}
}

func generateArguments(_ *cobra.Command, args []string) error {
	if len(args) != 1 || !slices.Contains([]string{"tekton", "github"}, strings.ToLower(args[0])) {
		return plan.Usagef("generate takes one argument: tekton or github")
	}
	return nil
}

type generateOptions struct {
	installation catalog.Installation
	fleet        bool
	fleetFile    string
}

func (o *generateOptions) AddFlags(set *pflag.FlagSet) {
	i := &o.installation
	set.Var(flags.Parsed("namespace", &i.Namespace, steps.ParseNamespace).Showing(i.Namespace), "in", "the namespace in which the Pipelines run")
	set.Var(flags.Parsed("image", &i.Image, parseImage), "image", "an image built from step's Dockerfile")
	flags.AddSwitch(set, &o.fleet, "fleet", "print only what upgrades the waves of fleet.yaml")
	addFleetFile(set, &o.fleetFile)
	flags.AddSwitch(set, &i.OpenShift, "openshift", "leave the user and the group to OpenShift")
	flags.AddSwitch(set, &i.AllowAtOnce, "allow-at-once",
		"also grant the rights that a fleet's param at-once needs, in the namespace of the Pipelines")
}

func parseImage(text string) (string, error) {
	image := strings.TrimSpace(text)
	_, err := name.ParseReference(image)
	return image, err
}

func (o *generateOptions) Run(_ context.Context, f *factory.Factory, args []string) (Result, error) {
	forGitHub := strings.EqualFold(args[0], "github")
	switch {
	case forGitHub && !o.fleet:
		return Result{}, plan.Usagef("generate github needs --fleet; for one cluster, use the action")
	case o.installation.Image == "":
		return Result{}, plan.Usagef("generate needs --image, such as registry.example.com/step:v0.1.0")
	}
	var waves catalog.Fleet
	if o.fleet {
		var err error
		waves, err = o.readFleet(f)
		if err != nil {
			return Result{}, err
		}
		f = f.InContext(waves.Waves[0].Contexts[0])
	}
	instance, err := f.Locate(steps.NeedRecord)
	if err != nil {
		return Result{}, err
	}
	o.installation.Component = instance.Settings.Name
	o.installation.RecordNamespace = instance.Namespace

	var text string
	switch {
	case forGitHub:
		text, err = o.installation.FleetWorkflow(waves)
	case o.fleet:
		text, err = o.installation.FleetPipeline(waves)
	default:
		text, err = o.installation.Resources()
	}
	return Result{View: report.Resources(text)}, err
}

// readFleet needs a kubeconfig only for patterns.
func (o *generateOptions) readFleet(f *factory.Factory) (catalog.Fleet, error) {
	found := catalog.Fleet{File: o.fleetFile}
	if f.Flags.Dir != flags.DefaultDir {
		found.Dir = f.Flags.Dir
	}
	file, err := f.ReadFleet(o.fleetFile)
	if err != nil {
		return found, err
	}
	var known []string
	kubeconfig, unread := f.Kubeconfig()
	if unread == nil {
		known = kubeconfig.Contexts()
	}
	for _, w := range file.Waves {
		for _, e := range w.Entries {
			if unread != nil && (fleet.IsPattern(e) || f.Flags.Kubeconfig != "") {
				return found, unread
			}
			if unread != nil {
				known = append(known, e.Text)
			}
		}
	}
	found.Waves, err = fleet.Resolve(file, known)
	return found, err
}
