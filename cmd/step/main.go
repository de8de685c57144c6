// Command step upgrades software on Kubernetes in checkpointed steps.
package main

import (
	"os"

	"github.com/step-upgrade/step/internal/cli"
	_ "github.com/step-upgrade/step/internal/heap"
)

// version is set by the linker for a release.
var version string

func main() {
	os.Exit(cli.Main(cli.Process{
		Args:    os.Args,
		Environ: os.Environ(),
		Stdin:   os.Stdin,
		Stdout:  os.Stdout,
		Stderr:  os.Stderr,
		Version: version,
	}))
}
