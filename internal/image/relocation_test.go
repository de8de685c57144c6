package image

import (
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
)

func TestAShortNameUnderTheRegistryMovesToItsMirroredPlace(t *testing.T) {
	pin := digest.Digest("sha256:" + strings.Repeat("a", 64))
	r := &Relocation{Registry: "site.example/m", Pins: Pins{"docker.io/library/postgres:16": pin, "site.example/m/own:v1": ""}}
	for ref, want := range map[Ref]Ref{
		"site.example/m/docker.io/postgres:16": Ref("site.example/m/docker.io/library/postgres:16@" + pin),
		"site.example/m/postgres:16":           Ref("site.example/m/docker.io/library/postgres:16@" + pin),
		"site.example/m/own:v1":                "site.example/m/own:v1",
	} {
		if got := r.Move(ref, true); got != want {
			t.Errorf("%s has moved to %s, want %s", ref, got, want)
		}
	}
}
