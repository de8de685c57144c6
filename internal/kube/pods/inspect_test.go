package pods

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestWhatHoldsAPodUp(t *testing.T) {
	for text, want := range map[string]trouble{
		`{containerStatuses: [{name: c, ready: true, state: {running: {}}}]}`:              {},
		`{containerStatuses: [{name: c, state: {running: {}}}]}`:                           {why: "container c is not ready", container: "c"},
		`{containerStatuses: [{name: c, state: {terminated: {exitCode: 3}}}]}`:             {why: "container c exited with 3", container: "c"},
		`{containerStatuses: [{state: {waiting: {reason: ErrImagePull, message: gone}}}]}`: {why: "ErrImagePull gone"},
		`{conditions: [{type: PodScheduled, status: "False", message: no nodes}]}`:         {why: "no nodes"},

		`{initContainerStatuses: [{name: i, state: {waiting: {reason: CrashLoopBackOff, message: 10s}}, lastState: {terminated: {exitCode: 1}}}],
		  containerStatuses: [{name: c, state: {waiting: {reason: PodInitializing}}}]}`: {
			why:       "CrashLoopBackOff 10s",
			container: "i",
			previous:  true,
		},
	} {
		var pod corev1.PodStatus
		if err := yaml.UnmarshalStrict([]byte(text), &pod); err != nil {
			t.Fatal(err)
		}
		if got := troubleOf(pod); got != want {
			t.Errorf("%s: got %+v, want %+v", text, got, want)
		}
	}
}
