package progress

import (
	"fmt"
	"strings"
)

// This file has the events of commands on many records.

// Looked says where a command has searched for records.
type Looked struct{ Where string }

func (e Looked) line() line { return info("looked", "looked in %s", e.Where) }

// ClusterMoved is a cluster of a fleet that has come into another state.
type ClusterMoved struct{ Context, State, Why string }

func (e ClusterMoved) line() line {
	return info("cluster", "%s", strings.TrimSuffix(fmt.Sprintf("%s: %s: %s", e.Context, e.State, e.Why), ": "))
}

// FleetNews is what a fleet waits for, or where its logs go.
type FleetNews struct{ Text string }

func (e FleetNews) line() line { return info("fleet", "%s", e.Text) }
