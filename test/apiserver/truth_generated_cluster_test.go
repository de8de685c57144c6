package apiserver_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/test/harness"
)

// This file has the clusters of TestGeneratedTruth. Each is a namespace behind a proxy, which stands in for the Job and TTL controllers, and kills the runner.

// jobFate is what the next Job does.
type jobFate int

const (
	completes jobFate = iota
	failsOnce
	// outlives has the runner killed as the Job starts, and the Job end only later.
	outlives
)

type truthCluster struct {
	*harness.Site
	state string // the folder in which scripts leave their effects

	mu     sync.Mutex
	runner *harness.Process
	// writesLeft counts down to the write after which the runner is killed. It is 0 if none is.
	writesLeft int
	killed     bool
	nextJob    jobFate
	jobs       sync.WaitGroup
}

func newTruthCluster(t *testing.T, workspace, states string) *truthCluster {
	c := &truthCluster{Site: server.Site(t)}
	c.Dir = workspace
	c.Binary = harness.PlainBinary()
	c.state = filepath.Join(states, c.Namespace)
	harness.Must(t, os.Mkdir(c.state, 0o755))
	c.note("replicas", "none")
	c.Env = append(c.Env, "STATE="+c.state, "STEP_WAIT=1m", "STEP_NAME="+c.Namespace)
	forward := server.Forwarder(t)
	server.Intercept(c.Site, func(w http.ResponseWriter, r *http.Request) bool {
		if !isWrite(r) {
			return false
		}
		c.write(forward, w, r)
		return true
	})
	t.Cleanup(c.clear)
	return c
}

func (c *truthCluster) check(err error) {
	if err != nil && !apierrors.IsNotFound(err) {
		c.T.Error(err)
	}
}

// clear keeps the server small through thousands of histories.
func (c *truthCluster) clear() {
	c.jobs.Wait()
	ctx := context.Background()
	now := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	c.check(server.Client.CoreV1().ConfigMaps(c.Namespace).DeleteCollection(ctx, now, metav1.ListOptions{}))
	c.check(server.Client.CoreV1().Secrets(c.Namespace).DeleteCollection(ctx, now, metav1.ListOptions{}))
	c.check(server.Client.CoreV1().Events(c.Namespace).DeleteCollection(ctx, now, metav1.ListOptions{}))
	c.check(server.Client.AppsV1().Deployments(c.Namespace).DeleteCollection(ctx, now, metav1.ListOptions{}))
	c.check(server.Client.BatchV1().Jobs(c.Namespace).DeleteCollection(ctx, now, metav1.ListOptions{}))
}

func (c *truthCluster) note(name, text string) {
	c.check(os.WriteFile(filepath.Join(c.state, name), []byte(text), 0o644))
}

func (c *truthCluster) add(name, line string) {
	f, err := os.OpenFile(filepath.Join(c.state, name), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	c.check(err)
	_, err = fmt.Fprintln(f, line)
	c.check(errors.Join(err, f.Close()))
}

func (c *truthCluster) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(c.state, name)) // Nothing may have written it yet.
	return string(text)
}

// write passes one on, and does what follows from it before the runner hears the reply.
func (c *truthCluster) write(forward http.Handler, w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.killed {
		return
	}
	reply := httptest.NewRecorder()
	forward.ServeHTTP(reply, r.WithContext(context.WithoutCancel(r.Context())))
	c.writesLeft--
	c.killed = c.writesLeft == 0
	switch {
	case strings.Contains(r.URL.Path, "/deployments"):
		c.noteReplicas()
		c.noteRestart()
	case strings.Contains(r.URL.Path, "/jobs") && r.Method != http.MethodDelete && reply.Code < http.StatusMultipleChoices:
		var job batchv1.Job
		c.check(json.Unmarshal(reply.Body.Bytes(), &job))
		c.runJob(&job, reply.Code == http.StatusCreated)
	}
	if c.killed {
		c.check(c.runner.Cmd.Process.Kill())
		<-c.runner.Done()
		return
	}
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	_, _ = w.Write(reply.Body.Bytes()) // The runner may have given up.
}

func (c *truthCluster) noteReplicas() {
	count := "0"
	if web := c.web(); web != nil {
		count = fmt.Sprint(*web.Spec.Replicas)
	}
	c.note("replicas", count)
}

// noteRestart notes which form of their configuration the pods of a Restart would read.
func (c *truthCluster) noteRestart() {
	web := c.web()
	if web == nil || web.Spec.Template.Annotations[kube.RestartStamp] == c.read("stamp") {
		return
	}
	c.note("stamp", web.Spec.Template.Annotations[kube.RestartStamp])
	config, err := server.Client.CoreV1().ConfigMaps(c.Namespace).Get(context.Background(), "config", metav1.GetOptions{})
	c.check(err)
	c.note("restarted", config.Data["v"]+" "+config.Data["edit"])
}

func (c *truthCluster) web() *appsv1.Deployment {
	web, err := server.Client.AppsV1().Deployments(c.Namespace).Get(context.Background(), "web", metav1.GetOptions{})
	c.check(err)
	if err != nil {
		return nil
	}
	return web
}

func (c *truthCluster) runJob(job *batchv1.Job, created bool) {
	if !created {
		c.expire(job)
		return
	}
	fate := c.nextJob
	c.nextJob = completes
	switch fate {
	case completes:
		c.endJob(job, "Complete")
	case failsOnce:
		c.endJob(job, "Failed")
	case outlives:
		c.setStatus(job, `{"status":{"active":1,"ready":1,"startTime":"2026-01-01T00:00:00Z"}}`)
		c.killed = true
		c.jobs.Go(func() {
			// The test holds whenever the Job ends. This only makes it likely that the next command meets it at work.
			time.Sleep(300 * time.Millisecond)
			c.mu.Lock()
			defer c.mu.Unlock()
			c.endJob(job, "Complete")
		})
	}
}

func (c *truthCluster) setStatus(job *batchv1.Job, patch string) *batchv1.Job {
	after, err := server.Client.BatchV1().Jobs(c.Namespace).Patch(context.Background(), job.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
	if err != nil {
		c.T.Errorf("the Job %s, which was at work: %v", job.Name, err)
	}
	return after
}

func (c *truthCluster) endJob(job *batchv1.Job, how string) {
	if release, migrates := strings.CutPrefix(job.Name, "convert-"); migrates && how == "Complete" {
		c.add("effects", job.Name)
		c.add("seen", fmt.Sprintf("%s migrate/30-job.yaml %s", strings.ReplaceAll(release, "-", "."), c.read("replicas")))
	}
	c.expire(c.setStatus(job, strings.Replace(jobStatus(how), `"status": {`, `"status": {"active": 0, "ready": 0, `, 1)))
}

// expire is the TTL controller at its quickest.
func (c *truthCluster) expire(job *batchv1.Job) {
	if job.Spec.TTLSecondsAfterFinished != nil && len(job.Status.Conditions) > 0 {
		now := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
		c.check(server.Client.BatchV1().Jobs(c.Namespace).Delete(context.Background(), job.Name, now))
	}
}

// run runs the binary, and kills it after that many writes, unless that is 0.
func (c *truthCluster) run(writes int, args ...string) harness.Result {
	c.mu.Lock()
	c.writesLeft = writes
	c.killed = false
	runner := c.Start(args...)
	c.runner = runner
	c.mu.Unlock()
	result := runner.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writesLeft = 0
	c.killed = false
	c.nextJob = completes
	return result
}

// record has the keys that are meant for people.
func (c *truthCluster) record() map[string]string {
	record, err := server.Client.CoreV1().ConfigMaps(c.Namespace).Get(c.T.Context(), "step-"+c.Namespace, metav1.GetOptions{})
	harness.Must(c.T, err)
	return record.Data
}

// objects describes what the cluster has, without what may rightly differ: the numbers of versions, and what others have added.
func (c *truthCluster) objects(withCount bool) string {
	ctx := c.T.Context()
	configMaps, err := server.Client.CoreV1().ConfigMaps(c.Namespace).List(ctx, metav1.ListOptions{})
	harness.Must(c.T, err)
	web := c.web()
	if web == nil {
		return "no service"
	}
	container := web.Spec.Template.Spec.Containers[0]
	lines := []string{fmt.Sprintln("web", container.Image, web.Spec.Selector.MatchLabels, *web.Spec.Replicas > 0, when(withCount, fmt.Sprint(*web.Spec.Replicas)))}
	for _, cm := range configMaps.Items {
		switch {
		case len(container.EnvFrom) > 0 && container.EnvFrom[0].ConfigMapRef.Name == cm.Name:
			lines = append(lines, fmt.Sprintln("the settings of web", cm.Data))
		case !strings.HasPrefix(cm.Name, "step-") && !strings.HasPrefix(cm.Name, "settings-ver-"):
			lines = append(lines, fmt.Sprintln(cm.Name, cm.Data))
		}
	}
	secret, err := server.Client.CoreV1().Secrets(c.Namespace).Get(ctx, "db", metav1.GetOptions{})
	harness.Must(c.T, err)
	lines = append(lines, fmt.Sprintln("password", string(secret.Data["password"])))
	jobs, err := server.Client.BatchV1().Jobs(c.Namespace).List(ctx, metav1.ListOptions{})
	harness.Must(c.T, err)
	for _, job := range jobs.Items {
		lines = append(lines, fmt.Sprintln("Job", job.Name, job.Status.Succeeded))
	}
	return strings.Join(lines, "")
}
