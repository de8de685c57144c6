//go:build e2e

package e2e_test

import (
	"bytes"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"os/exec"
	"testing"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
	corev1 "k8s.io/api/core/v1"

	"github.com/step-upgrade/step/test/harness"
)

// serveGitOverSSH serves the workspace's repository to pods, and gives the ServiceAccount the key in Tekton's way.
func serveGitOverSSH(p *place) (url string, stop func() error) {
	_, key, err := ed25519.GenerateKey(nil)
	harness.Must(p.t, err)
	signer, err := ssh.NewSignerFromKey(key)
	harness.Must(p.t, err)
	config := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, offered ssh.PublicKey) (*ssh.Permissions, error) {
		if !bytes.Equal(offered.Marshal(), signer.PublicKey().Marshal()) {
			return nil, errors.New("another key")
		}
		return nil, nil
	}}
	config.AddHostKey(signer)
	listener, err := net.Listen("tcp", hostAddress(p.t)+":0")
	harness.Must(p.t, err)
	p.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go uploadPack(conn, config, p.Dir)
		}
	}()

	block, err := ssh.MarshalPrivateKey(key, "")
	harness.Must(p.t, err)
	address := listener.Addr().String()
	p.Write("ssh/ssh-privatekey", string(pem.EncodeToMemory(block)))
	p.Write("ssh/known_hosts", knownhosts.Line([]string{address}, signer.PublicKey())+"\n")
	p.Kubectl("create", "secret", "generic", "git", "--type=kubernetes.io/ssh-auth", "--from-file=ssh")
	p.Kubectl("annotate", "secret", "git", "tekton.dev/git-0="+address)
	p.Kubectl("patch", "serviceaccount", "step", "-p", `{"secrets": [{"name": "git"}]}`)
	return "ssh://git@" + address + "/tree.git", listener.Close
}

// uploadPack answers whatever command it is sent with the one repository.
func uploadPack(conn net.Conn, config *ssh.ServerConfig, repository string) {
	defer conn.Close()
	_, channels, others, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(others)
	for offered := range channels {
		channel, requests, err := offered.Accept()
		if err != nil {
			return
		}
		for request := range requests {
			if _ = request.Reply(request.Type == "exec", nil); request.Type == "exec" {
				git := exec.Command("git", "upload-pack", repository)
				input, _ := git.StdinPipe()
				go func() { _, _ = io.Copy(input, channel); _ = input.Close() }()
				git.Stdout = channel
				_ = git.Run()
				_, _ = channel.SendRequest("exit-status", false, make([]byte, 4))
				_ = channel.Close()
			}
		}
	}
}

func TestATreeOverSSHFromAServerThatGoesDown(t *testing.T) {
	p := newPlace(t)
	p.Write("upgrades/v1.1/migrate/1-describe.sh", `kubectl -n "$NS" create configmap "described-$(git describe --tags --abbrev=0)"`)
	p.Write("upgrades/v1.1/apply/2-app.sh", script)
	p.Shell(0, "git init -q . && git add upgrades && git commit -qm tree && git tag v1.1.0 && git commit -q --allow-empty -m later && git branch 20250101")
	url, stop := serveGitOverSSH(p)
	p.Step(0, "baseline", "v1.0")
	p.set("hold-2-app")
	run := p.start("step-upgrade", []pipelinev1.WorkspaceBinding{{Name: "source", EmptyDir: &corev1.EmptyDirVolumeSource{}}}, "to=v1.1", "git-url="+url, "git-revision=20250101")
	harness.Slowly(t, "the last step, or the end", func() bool {
		return len(p.attempts()) > 0 || p.Kubectl("get", "pipelinerun", run, "-o", "jsonpath={.status.completionTime}") != ""
	})
	harness.Must(t, stop())
	p.unset("hold-2-app")
	harness.Equal(t, "the version", p.ends(run, true)["version"], "v1.1.0")
	harness.Contains(t, p.logs(run), "going on without the tree")
	p.Kubectl("get", "configmap", "described-v1.1.0")
}
