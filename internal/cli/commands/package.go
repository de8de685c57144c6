package commands

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/image"
	"github.com/step-upgrade/step/internal/oci"
	"github.com/step-upgrade/step/internal/oci/cosign"
	"github.com/step-upgrade/step/internal/pack"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/version"
)

func packageCommand() Command {
	return Command{
		Use:       "package FILE|oci://HOST/PATH:TAG",
		Short:     "Pack the tree up to a version, with all that it reads, as one signed artifact",
		Group:     GroupShip,
		Options:   &packageOptions{},
		Args:      oneArgument("a file such as shop-v1.2.tar, or oci://HOST/PATH:TAG"),
		MakesTree: true,
		Examples: []string{
			"package shop-v1.2.tar --to v1.2 --cluster-name acme --with-images --sign-key cosign.key",
			"package oci://registry.example.com/shop:v1.2 --all-clusters --sign-key cosign.key",
		},
		SharedFlags: []string{"dir", "settings", "values", "plain-http", "output"},
	}
}

type packageOptions struct {
	rendering
	from        version.Version
	clusters    []string
	allClusters bool
	inside      pack.Inside
	signKey     string
}

func (o *packageOptions) AddFlags(set *pflag.FlagSet) {
	o.addFlags(set)
	set.Lookup("kube-version").Usage = "the Kubernetes that charts are rendered for, to find their images"
	set.Var(flags.Parsed("version", &o.from, version.Parse), "from", "the first release whose images and remote charts go in (default: the tree's first)")
	set.Var(flags.Func("name", o.addCluster), "cluster-name", "a cluster whose values go in; may be repeated")
	flags.AddSwitch(set, &o.allClusters, "all-clusters", "put the values of all clusters in")
	flags.AddSwitch(set, &o.inside.Images, "with-images", "put the images in, and not only their digests")
	set.Var(flags.Func("os/arch", o.addPlatforms), "platform", "with --with-images, only for this platform; may be repeated")
	set.Var(flags.Text("file", &o.signKey), "sign-key", "cosign's private key: a file, or env://NAME. Its password is COSIGN_PASSWORD")
}

func (o *packageOptions) addCluster(text string) error {
	o.clusters = append(o.clusters, strings.TrimSpace(text))
	return nil
}

func (o *packageOptions) addPlatforms(list string) error {
	for text := range strings.SplitSeq(list, ",") {
		platform, err := oci.ParsePlatform(text)
		if err != nil {
			return err
		}
		o.inside.Platforms = append(o.inside.Platforms, platform)
	}
	return nil
}

func (o *packageOptions) Run(ctx context.Context, f *factory.Factory, args []string) (Result, error) {
	to, err := o.checkFlags(args[0])
	if err != nil {
		return Result{}, err
	}
	key, err := o.readKey(f)
	if err != nil {
		return Result{}, err
	}
	draft, refs, err := o.gather(ctx, f, to)
	if err != nil {
		return Result{}, err
	}
	if err := draft.AddImages(ctx, f.Registries(), refs, o.inside); err != nil {
		return Result{}, err
	}
	for _, warning := range draft.Warnings {
		f.Output.Warnf("%s", warning)
	}
	if to.Ref != "" && to.Ref.Tag() == "latest" && !strings.HasSuffix(strings.TrimSpace(args[0]), ":latest") {
		to.Ref = image.Ref(to.Ref.Repository() + ":" + draft.Tag())
	}
	written, err := draft.Write(ctx, f.Registries(), to, key)
	if err != nil {
		return Result{}, err
	}
	view := &report.Package{
		Name:       draft.Name,
		Target:     draft.Version.Name(),
		Package:    to.String(),
		Digest:     written.Digest,
		Signed:     key != nil,
		Clusters:   append([]string{}, draft.Clusters...),
		Files:      draft.Files,
		Outside:    draft.Outside,
		Images:     []report.Image{},
		WithImages: o.inside.Images,
		Warnings:   f.Output.Warnings.All(),
	}
	for _, one := range draft.Images {
		view.Images = append(view.Images, report.Image{Image: one.Ref, Digest: one.Digest})
	}
	return Result{View: view}, nil
}

func (o *packageOptions) checkFlags(argument string) (pack.Location, error) {
	to, err := pack.ParseLocation(argument)
	switch {
	case err != nil:
		return to, plan.Usagef("%v", err)
	case to.IsZero() || to.Digest != "":
		return to, plan.Usagef("package takes a file or oci://HOST/PATH:TAG, without a digest")
	case o.allClusters && o.clusters != nil:
		return to, plan.Usagef("give either --cluster-name or --all-clusters")
	case o.inside.Platforms != nil && !o.inside.Images:
		return to, plan.Usagef("--platform goes with --with-images")
	case to.Ref != "":
		return to, nil
	}
	if info, err := os.Stat(filepath.Dir(to.Path)); err != nil || !info.IsDir() {
		return to, plan.Usagef("there is no folder %s; for a registry, write oci://HOST/PATH:TAG", filepath.Dir(to.Path))
	}
	if info, err := os.Stat(to.Path); err == nil && !info.Mode().IsRegular() {
		return to, plan.Usagef("%s is no plain file; name the package's file, such as shop-v1.2.tar", to.Path)
	}
	return to, nil
}

// readKey returns nil if the package is not to be signed.
func (o *packageOptions) readKey(f *factory.Factory) (*cosign.PrivateKey, error) {
	if o.signKey == "" {
		return nil, nil
	}
	text, err := f.ReadKey("--sign-key", o.signKey)
	if err != nil {
		return nil, err
	}
	key, err := cosign.ParsePrivateKey(text, func() ([]byte, error) {
		password, set := f.Env.Lookup("COSIGN_PASSWORD")
		terminal := int(f.Output.Stdin.Fd())
		if set || !term.IsTerminal(terminal) {
			return []byte(password), nil
		}
		fmt.Fprint(f.Output.Stderr, "Password of the key: ")
		defer fmt.Fprintln(f.Output.Stderr)
		return term.ReadPassword(terminal)
	})
	if err != nil {
		return nil, plan.Usagef("--sign-key %v", err)
	}
	return key, nil
}
