package report

import (
	"testing"

	"github.com/step-upgrade/step/internal/plan"
)

func TestAnOfferedCommandHasTheFlagsThatItTakes(t *testing.T) {
	shell := Shell{Program: "step", Flags: [][2]string{{"--dir", "my tree"}}, Values: []string{"v.yaml"}, ClusterName: "eu"}
	for want, command := range map[string]plan.Command{
		"step status --dir 'my tree'":                                         plan.Words{"status"},
		"step status --dir other":                                             plan.Words{"status", "--dir", "other"},
		"step undo --dir 'my tree' --values v.yaml --cluster-name eu":         plan.UndoRequest{},
		"step abort --reason '$(it) broke' --dir 'my tree' --cluster-name eu": plan.AbortRequest{Reason: "$(it) broke"},
	} {
		if got := shell.Line(command); got != want {
			t.Errorf("got %s\nwant %s", got, want)
		}
	}
}
