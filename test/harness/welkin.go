package harness

import (
	"os"
	"strings"
)

// Welkin sets a site up for examples/welkin. It writes a tree with Welkin's conventions: a library found from $0, a template that
// must not run, and apply scripts that take "execute" or "rollback".
func Welkin(s *Site) {
	const head = "#!/usr/bin/env bash\nsource \"$(dirname \"$0\")/../../../scripts/migration/lib.sh\"\n"
	for name, text := range map[string]string{
		"scripts/migration/lib.sh": `set -eu; [[ $CK8S_DRY_RUN_INSTALL == false && $CK8S_TARGET_VERSION == v0.50 ]]
echo "$CK8S_CLUSTER:$CK8S_STACK:${0##*/}:$*" >>trace`,
		"migration/README.md":                    "",
		"migration/new-release.sh":               "exit 1",
		"migration/template/apply/10-example.sh": head,
		"migration/v0.50/README.md":              "",
		"migration/v0.50/prepare/00-template.sh": head,
		"migration/v0.50/prepare/50-init.sh":     head + `echo "global: {ck8sVersion: v0.50.0}" >"$CK8S_CONFIG_PATH/defaults/common-config.yaml"`,
		"migration/v0.50/apply/00-template.sh":   head,
		"migration/v0.50/apply/10-charts.sh":     head,
		"migration/v0.50/apply/80-apply.sh":      head + `[[ $1 == rollback || ! -e broken ]] || exit 2`,
		"config/defaults/common-config.yaml":     "global: {ck8sVersion: v0.49.2}\n",
		"config/sc-config.yaml":                  "# service cluster\nglobal: {}\n",
		"config/wc-config.yaml":                  "global: {}\n",
	} {
		s.Write(name, text)
		Must(s.T, os.Chmod(s.Path(name), 0o755))
	}
	s.Shell(0, "git init -q && git add migration scripts && git commit -qm release && git tag v0.50.0")
	s.Env = append(s.Env, "CK8S_CONFIG_PATH="+s.Path("config"), "STEP_DIR=migration", "STEP_SETTINGS="+Root()+"/examples/welkin/step.yaml")
	s.Env = append(s.Env, strings.Replace(s.Env[0], "PATH=", "PATH="+fetched(s.T, "yq", yqFolder)+":", 1))
}
