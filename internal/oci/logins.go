package oci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"helm.sh/helm/v4/pkg/helmpath"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
)

// loginFiles are where docker and helm keep their logins, or name the programs that do.
func loginFiles() []string {
	home, _ := os.UserHomeDir() // Without one, there is no such file.
	return []string{
		filepath.Join(cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join("/", home, ".docker")), "config.json"),
		cmp.Or(os.Getenv("HELM_REGISTRY_CONFIG"), helmpath.ConfigPath("registry", "config.json")),
	}
}

// storedLogin is asked only once a registry has answered 401.
func storedLogin(ctx context.Context, host string) (auth.Credential, error) {
	for _, path := range loginFiles() {
		var login auth.Credential
		store, err := credentials.NewStore(path, credentials.StoreOptions{})
		if err == nil {
			login, err = credentials.Credential(store)(ctx, host)
		}
		switch helper, lacksHelper := errors.AsType[*exec.Error](err); {
		case errors.Is(err, fs.ErrPermission): // A pod's user may have another's home folder.
		case lacksHelper:
			return login, loginError(fmt.Sprintf("%s names the program %s for its logins, and that is not on PATH", path, helper.Name))
		case err != nil:
			return login, loginError(fmt.Sprintf("the login in %s cannot be read; log in again", path)) // The cause may quote a password.
		case login != auth.EmptyCredential:
			return login, nil
		}
	}
	return auth.EmptyCredential, nil
}

type loginError string

func (e loginError) Error() string { return string(e) }
