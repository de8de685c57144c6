package tekton

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/step-upgrade/step/internal/ci"
)

// ProvideBinary puts this binary where the Task's last step runs it. Without a toolbox that step has the same image, so a link will do.
func ProvideBinary(env ci.Environment) error {
	to := env.Get(VarBinary)
	if to == "" {
		return nil
	}
	self, err := os.Executable()
	if err == nil && env.Get(VarToolbox) == "" {
		err = os.Symlink(self, to)
	} else if err == nil {
		err = copyProgram(self, to)
	}
	if err != nil {
		return fmt.Errorf("cannot put the binary at %s: %w", to, err)
	}
	return nil
}

func copyProgram(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}
