package progress

import (
	"fmt"
	"strings"
)

// This file has the events of commands on many records.

// Looking is a search for records. Without a namespace, it is in all.
type Looking struct{ Namespace string }

func (e Looking) line() line {
	if e.Namespace == "" {
		return info("looking", "looking in all namespaces")
	}
	return info("looking", "looking in namespace %s", e.Namespace)
}

// ClusterMoved is a cluster of a fleet that has come into another state.
type ClusterMoved struct{ Context, State, Why string }

func (e ClusterMoved) line() line {
	return info("cluster", "%s", strings.TrimSuffix(fmt.Sprintf("%s: %s: %s", e.Context, e.State, e.Why), ": "))
}

// FleetNews is what a fleet waits for, or where its logs go.
type FleetNews struct{ Text string }

func (e FleetNews) line() line { return info("fleet", "%s", e.Text) }
