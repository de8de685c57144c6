package ci

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Environment is a list of NAME=value, in which a later entry wins. Its methods never change it.
type Environment []string

// Lookup returns a variable's value, and whether it is set.
func (e Environment) Lookup(name string) (value string, set bool) {
	for _, entry := range slices.Backward(e) {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value, true
		}
	}
	return "", false
}

// Get returns a variable's value, or "".
func (e Environment) Get(name string) string {
	value, _ := e.Lookup(name)
	return value
}

// With adds entries.
func (e Environment) With(entries ...string) Environment { return slices.Concat(e, entries) }

// Without leaves out the variables whose names begin with one of the prefixes.
func (e Environment) Without(prefixes ...string) Environment {
	return slices.DeleteFunc(slices.Clone(e), func(entry string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
	})
}

// WithGitConfig adds a setting to those which git already has from the environment.
func (e Environment) WithGitConfig(key, value string) Environment {
	count, _ := strconv.Atoi(e.Get("GIT_CONFIG_COUNT")) // Without a number, git has no such settings.
	return e.With(
		fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", count, key),
		fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", count, value),
		fmt.Sprintf("GIT_CONFIG_COUNT=%d", count+1),
	)
}

// TrustingWorkspace lets git work in a CI run's workspace, which belongs to another user than the container's.
// That is safe, since the workspace's scripts are about to run.
func (e Environment) TrustingWorkspace() Environment { return e.WithGitConfig("safe.directory", "*") }
