package commands

// These list the shared flags that matter to a kind of command, and any more that are given.

func lookingFlags(more ...string) []string {
	return append([]string{"name", "namespace", "context", "kubeconfig", "output", "dir"}, more...)
}

func writingFlags(more ...string) []string {
	return append(lookingFlags("cluster-name", "wait"), more...)
}

func treeFlags(more ...string) []string {
	return append([]string{"dir", "package", "key", "digest", "settings", "values", "cluster-name", "output"}, more...)
}

func treeAndRecordFlags(more ...string) []string {
	return append(treeFlags("registry", "name", "namespace", "context", "kubeconfig"), more...)
}

func runningFlags() []string {
	return treeAndRecordFlags("state-file", "wait", "lock-ttl", "grace", "log-format")
}
