// Package server is what "step test" runs against: a disposable API server whose state can be put back, simulated
// controllers, and a proxy that tells of each write.
package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/step-upgrade/step/internal/clock"
	"github.com/step-upgrade/step/internal/mask"
	"github.com/step-upgrade/step/internal/process"
)

const (
	// Manager is the name under which the test itself writes.
	Manager = "step-test"

	loopback     = "127.0.0.1"
	startTimeout = 2 * time.Minute
	pollInterval = 20 * time.Millisecond
	portTries    = 3
)

var errPortTaken = errors.New("another program took its port")

// Server is a kube-apiserver with its etcd, and no controllers.
type Server struct {
	Config *rest.Config // an administrator's
	// Mask, if set, learns each state of each Secret.
	Mask *mask.Masker

	dir       string
	processes []*child
	store     *store
	client    dynamic.Interface
	discovery *discovery.DiscoveryClient
}

type child struct {
	cmd   *exec.Cmd
	log   string
	ended chan struct{}
}

// Start starts a server that keeps its files in a new folder below dir.
func Start(ctx context.Context, programs Programs, dir string) (s *Server, err error) {
	for range portTries {
		s = &Server{}
		if s.dir, err = os.MkdirTemp(dir, "server-"); err != nil {
			return nil, err
		}
		if err = s.start(ctx, programs); err == nil {
			return s, nil
		}
		s.Stop()
		if !errors.Is(err, errPortTaken) {
			break
		}
	}
	return nil, err
}

func (s *Server) start(ctx context.Context, programs Programs) error {
	id, err := newIdentity()
	if err != nil {
		return err
	}
	cert := filepath.Join(s.dir, "cert.pem")
	key := filepath.Join(s.dir, "key.pem")
	ports, err := freePorts(3)
	if err := errors.Join(err, os.WriteFile(cert, id.cert, 0o600), os.WriteFile(key, id.key, 0o600)); err != nil {
		return err
	}
	address := func(i int) string { return "https://" + net.JoinHostPort(loopback, ports[i]) }
	etcd := address(0)
	peer := address(1)
	api := address(2)

	s.store = newStore(etcd, id)
	if err := s.launch(ctx, programs.Etcd, s.store.connect,
		"--data-dir=etcd", "--unsafe-no-fsync", "--heartbeat-interval=10", "--election-timeout=100",
		"--max-txn-ops="+strconv.Itoa(maxOperations), "--max-request-bytes="+strconv.Itoa(2*maxBatchBytes), "--quota-backend-bytes=8589934592",
		"--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--cert-file="+cert, "--key-file="+key, "--client-cert-auth", "--trusted-ca-file="+cert,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer,
		"--peer-cert-file="+cert, "--peer-key-file="+key, "--peer-client-cert-auth", "--peer-trusted-ca-file="+cert,
	); err != nil {
		return err
	}

	s.Config = &rest.Config{
		Host: api, TLSClientConfig: rest.TLSClientConfig{CAData: id.cert, CertData: id.cert, KeyData: id.key},
		QPS: -1, UserAgent: Manager, WarningHandler: rest.NoWarnings{},
	}
	if s.client, err = dynamic.NewForConfig(s.Config); err != nil {
		return err
	}
	if s.discovery, err = discovery.NewDiscoveryClientForConfig(s.Config); err != nil {
		return err
	}
	return s.launch(ctx, programs.APIServer, s.isReady,
		"--bind-address="+loopback, "--advertise-address="+loopback, "--secure-port="+ports[2], "--endpoint-reconciler-type=none", "--cert-dir=.",
		"--tls-cert-file="+cert, "--tls-private-key-file="+key, "--client-ca-file="+cert, "--authorization-mode=RBAC",
		"--etcd-servers="+etcd, "--etcd-cafile="+cert, "--etcd-certfile="+cert, "--etcd-keyfile="+key,
		"--service-account-issuer=https://kubernetes.default.svc", "--service-account-key-file="+key, "--service-account-signing-key-file="+key,
		"--service-cluster-ip-range=10.96.0.0/12", "--allow-privileged", "--enable-priority-and-fairness=false",
		// The store reads objects from etcd, and writes them back. No cache may then answer for an earlier trial.
		"--storage-media-type=application/json", "--watch-cache=false",
		// No pod runs that could answer a webhook.
		"--disable-admission-plugins=ServiceAccount,MutatingAdmissionWebhook,ValidatingAdmissionWebhook",
	)
}

func freePorts(count int) (ports []string, err error) {
	for range count {
		listener, err := net.Listen("tcp", net.JoinHostPort(loopback, "0"))
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports, nil
}

// launch starts a program, and waits until it is ready.
func (s *Server) launch(ctx context.Context, program string, ready func(context.Context) error, args ...string) error {
	name := filepath.Base(program)
	p := &child{cmd: exec.Command(program, args...), log: filepath.Join(s.dir, name+".log"), ended: make(chan struct{})}
	log, err := os.Create(p.log)
	if err != nil {
		return err
	}
	defer log.Close()
	p.cmd.Dir = s.dir
	p.cmd.Env = []string{"HOME=" + s.dir, "TMPDIR=" + s.dir}
	p.cmd.Stdout = log
	p.cmd.Stderr = log
	p.cmd.SysProcAttr = process.Detached()
	if err := p.cmd.Start(); err != nil {
		return fmt.Errorf("cannot start %s: %w", name, err)
	}
	s.processes = append(s.processes, p)

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		_ = p.cmd.Wait()
		cancel(p.whyEnded())
		close(p.ended)
	}()
	defer time.AfterFunc(startTimeout, func() { cancel(fmt.Errorf("%s was not ready after %s", name, startTimeout)) }).Stop()
	for ready(ctx) != nil {
		if err := clock.Sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
	return nil
}

func (p *child) whyEnded() error {
	text, _ := os.ReadFile(p.log)
	if strings.Contains(string(text), "address already in use") {
		return fmt.Errorf("%s has ended: %w", p.cmd.Path, errPortTaken)
	}
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	return fmt.Errorf("%s has ended (%s)\n%s", p.cmd.Path, p.cmd.ProcessState, strings.Join(lines[max(0, len(lines)-5):], "\n"))
}

// isReady also waits for the objects that the server makes by itself, so that the first snapshot has them.
func (s *Server) isReady(ctx context.Context) error {
	for _, path := range []string{
		"/readyz",
		"/api/v1/namespaces/default/services/kubernetes",
		"/api/v1/namespaces/kube-system",
		"/api/v1/namespaces/kube-public",
		"/api/v1/namespaces/kube-node-lease",
	} {
		if err := s.discovery.RESTClient().Get().AbsPath(path).MaxRetries(0).Do(ctx).Error(); err != nil {
			return err
		}
	}
	return nil
}

// Err says why a program of the server has ended, or is nil.
func (s *Server) Err() error {
	for _, p := range s.processes {
		select {
		case <-p.ended:
			return p.whyEnded()
		default:
		}
	}
	return nil
}

// PIDs lists the server's processes.
func (s *Server) PIDs() (pids []int) {
	for _, p := range s.processes {
		pids = append(pids, p.cmd.Process.Pid)
	}
	return pids
}

// Stop kills the server, and removes its files.
func (s *Server) Stop() {
	for _, p := range s.processes {
		_ = p.cmd.Process.Kill()
		<-p.ended
	}
	_ = os.RemoveAll(s.dir)
}
