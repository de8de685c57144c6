package tekton

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	typedcoordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/step-upgrade/step/internal/ci"
	"github.com/step-upgrade/step/internal/clock"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/cluster"
	"github.com/step-upgrade/step/internal/progress"
)

const (
	// runContainer is Tekton's name for the container of the Task's last step.
	runContainer = "step-run"
	turnPause    = 2 * time.Second
	// A server that has never answered may be cut off by a network policy. One that has answered is more likely restarting.
	joinTimeout = time.Minute
	takeTimeout = 10 * time.Minute
)

// Turns caps how many tasks of one PipelineRun work at once. A pod quota cannot: Kubernetes counts
// again when a pod ends, and may then miss one that it has just admitted.
//
// A slot is a Lease that a pod owns. It is neither renewed nor given back, but is free once that pod's
// work has ended. So no clock or outage can take it from a task in the middle of an upgrade.
type Turns struct {
	Namespace, Run, Pod string
	AtOnce              int
}

// AwaitTurn holds a task back while as many others of its PipelineRun are at work as the param at-once allows.
func (t Task) AwaitTurn(ctx context.Context, sink progress.Sink) error {
	turns, err := turnsOf(t.Env)
	if turns == nil {
		return err
	}
	return turns.Await(ctx, cluster.OfPod, sink)
}

// turnsOf reads the param at-once. It returns nil if there is no cap, or no PipelineRun with other tasks to wait for.
func turnsOf(env ci.Environment) (*Turns, error) {
	text := strings.TrimSpace(env.Get(VarAtOnce))
	if text == "" {
		return nil, nil
	}
	atOnce, err := strconv.Atoi(text)
	if err != nil || atOnce < 1 {
		return nil, fmt.Errorf("the param at-once is %q; give a whole number from 1 up, or leave it empty for no cap", text)
	}
	if env.Get(VarPipelineRun) == "" {
		return nil, nil
	}
	return &Turns{Namespace: env.Get(VarNamespace), Run: env.Get(VarPipelineRun), Pod: env.Get(VarPod), AtOnce: atOnce}, nil
}

// Await returns once the pod has a turn. connect leads to the cluster in which the pod runs.
func (t Turns) Await(ctx context.Context, connect func() (*cluster.Cluster, error), sink progress.Sink) error {
	q, err := t.join(ctx, connect)
	if err == nil {
		err = t.takeAny(ctx, q, sink)
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case apierrors.IsForbidden(err):
		err = fmt.Errorf("%w\nThe ServiceAccount needs get, create and delete on Leases, and get on Pods, in namespace %s.\n"+
			"To grant those, install with: step generate tekton --allow-at-once", err, t.Namespace)
	}
	return &cluster.Error{Doing: "take a slot for the param at-once", Cause: err}
}

// takeAny tries each turn in order. From the second round on it pauses before each, as hundreds of pods may be waiting.
func (t Turns) takeAny(ctx context.Context, q queue, sink progress.Sink) error {
	var logged []string
	for {
		var holders []string
		for turn := 1; turn <= t.AtOnce; turn++ {
			if logged != nil {
				if err := clock.Sleep(ctx, wait.Jitter(turnPause, 1)); err != nil {
					return err
				}
			}
			holder, err := q.take(ctx, fmt.Sprintf("step-%s-turn-%d", t.Run, turn))
			if err != nil || holder == t.Pod {
				return err
			}
			holders = append(holders, holder)
		}
		if !slices.Equal(holders, logged) {
			logged = holders
			sink.Emit(progress.AwaitingTurn{Holders: holders})
		}
	}
}

// queue is one pod's access to the turns.
type queue struct {
	pods   typedcorev1.PodInterface
	leases typedcoordinationv1.LeaseInterface
	self   metav1.OwnerReference
}

func (t Turns) join(ctx context.Context, connect func() (*cluster.Cluster, error)) (queue, error) {
	c, err := connect()
	if err != nil {
		return queue{}, err
	}
	core, err := c.Core()
	if err != nil {
		return queue{}, err
	}
	coordination, err := typedcoordinationv1.NewForConfigAndClient(c.Config, c.HTTP)
	if err != nil {
		return queue{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	q := queue{pods: core.Pods(t.Namespace), leases: coordination.Leases(t.Namespace)}
	pod, err := q.pod(ctx, t.Pod)
	if err == nil {
		q.self = metav1.OwnerReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}
	}
	return q, err
}

func (q queue) pod(ctx context.Context, name string) (*corev1.Pod, error) {
	return kube.Read(ctx, func(ctx context.Context) (*corev1.Pod, error) { return q.pods.Get(ctx, name, metav1.GetOptions{}) })
}

// take takes a turn if it is free, and returns the pod that has it now.
func (q queue) take(ctx context.Context, name string) (holder string, err error) {
	ctx, cancel := context.WithTimeout(ctx, takeTimeout)
	defer cancel()
	for {
		lease, err := kube.Read(ctx, func(ctx context.Context) (*coordinationv1.Lease, error) {
			return q.leases.Get(ctx, name, metav1.GetOptions{})
		})
		if apierrors.IsNotFound(err) {
			err = q.create(ctx, name)
			if apierrors.IsAlreadyExists(err) {
				continue // Another pod was first, or the reply to our own request was lost.
			}
			return q.self.Name, err
		}
		if err != nil {
			return "", err
		}
		if len(lease.OwnerReferences) != 1 || lease.OwnerReferences[0].Kind != "Pod" {
			return "", fmt.Errorf("the Lease %s belongs to no pod, so step did not make it; delete it, or give the run another name", name)
		}
		owner := lease.OwnerReferences[0]
		if working, err := q.working(ctx, owner); working || err != nil {
			return owner.Name, err
		}
		if err := q.delete(ctx, lease); err != nil {
			return "", err
		}
	}
}

func (q queue) create(ctx context.Context, name string) error {
	_, err := kube.Call(ctx, func(ctx context.Context) (*coordinationv1.Lease, error) {
		return q.leases.Create(ctx, &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: []metav1.OwnerReference{q.self}},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: &q.self.Name},
		}, metav1.CreateOptions{})
	})
	return err
}

// delete removes this very Lease, and not one that a quicker pod has made in its place.
func (q queue) delete(ctx context.Context, lease *coordinationv1.Lease) error {
	_, err := kube.Call(ctx, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, q.leases.Delete(ctx, lease.Name, *metav1.NewPreconditionDeleteOptions(string(lease.UID)))
	})
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// working looks at the container as well as the pod, which an injected sidecar can keep running for good.
func (q queue) working(ctx context.Context, owner metav1.OwnerReference) (bool, error) {
	pod, err := q.pod(ctx, owner.Name)
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	ended := slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
		return c.Name == runContainer && c.State.Terminated != nil
	})
	return pod.UID == owner.UID && !ended && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed, nil
}
