package harness

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
)

// This file puts images in a [Registry], and looks at them, with the library alone.

func (r *Registry) repository(name string) (repository *remote.Repository, tag string) {
	path, tag, _ := strings.Cut(strings.TrimPrefix(name, r.Host+"/"), ":")
	repository, err := remote.NewRepository(r.Direct + "/" + path)
	Must(r.t, err)
	repository.PlainHTTP = true
	repository.Client = &auth.Client{Cache: auth.NewCache(), Credential: auth.StaticCredential(r.Direct, auth.Credential{Username: "site", Password: RegistryPassword})}
	return repository, tag
}

// Push makes an image for amd64 and arm64 under a name such as team/app:v1, and returns its reference. Its layers are taken as tars.
func (r *Registry) Push(name string, layers ...[]byte) string {
	r.t.Helper()
	ctx := r.t.Context()
	repository, tag := r.repository(name)
	push := func(mediaType string, data []byte) ocispec.Descriptor {
		pushed, err := oras.PushBytes(ctx, repository, mediaType, data)
		Must(r.t, err)
		return pushed
	}
	manifest := ocispec.Manifest{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest}
	config := ocispec.Image{RootFS: ocispec.RootFS{Type: "layers"}, Config: ocispec.ImageConfig{Env: []string{"PATH=/bin"}}}
	for _, layer := range layers {
		manifest.Layers = append(manifest.Layers, push(ocispec.MediaTypeImageLayer, layer))
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, digest.FromBytes(layer))
	}
	index := ocispec.Index{Versioned: manifest.Versioned, MediaType: ocispec.MediaTypeImageIndex}
	for _, architecture := range []string{"amd64", "arm64"} {
		config.Platform = ocispec.Platform{OS: "linux", Architecture: architecture}
		manifest.Config = push(ocispec.MediaTypeImageConfig, asJSON(r.t, config))
		child := push(manifest.MediaType, asJSON(r.t, manifest))
		child.Platform = new(config.Platform)
		index.Manifests = append(index.Manifests, child)
	}
	_, err := oras.TagBytes(ctx, repository, index.MediaType, asJSON(r.t, index), tag)
	Must(r.t, err)
	return r.Host + "/" + name
}

func asJSON[T any](t testing.TB, value T) []byte {
	data, err := json.Marshal(value)
	Must(t, err)
	return data
}

// Digest is what a tag stands for, or is empty if there is no such tag.
func (r *Registry) Digest(name string) string {
	repository, tag := r.repository(name)
	found, _ := repository.Resolve(r.t.Context(), tag)
	return string(found.Digest)
}

// Mirrored is the name under which a registry has its copy of an image, below a path.
func (r *Registry) Mirrored(path, image string) string {
	host, rest, _ := strings.Cut(image, "/")
	return fmt.Sprintf("%s/%s/%s/%s", r.Host, path, strings.ReplaceAll(host, ":", "-"), rest)
}

// BusyboxLayer has this machine's static busybox, so that a pod can run from it.
func BusyboxLayer(t testing.TB) []byte {
	t.Helper()
	program, err := os.ReadFile("/bin/busybox")
	Must(t, err)
	applets, err := exec.Command("/bin/busybox", "--list").Output()
	Must(t, err)
	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	Must(t, w.WriteHeader(&tar.Header{Name: "bin/busybox", Mode: 0o755, Size: int64(len(program))}))
	_, err = w.Write(program)
	Must(t, err)
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			Must(t, w.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + applet, Linkname: "busybox"}))
		}
	}
	Must(t, w.Close())
	return layer.Bytes()
}

// Tool runs cosign, crane or oras, and checks its exit code.
func (s *Site) Tool(code int, program string, args ...string) Result {
	s.T.Helper()
	return s.Launch(s.Command(filepath.Join(OCIFolder(s.T), program), args...)).Exits(code)
}

// MakeKeys has cosign write NAME.key and NAME.pub, and gives the site their password.
func (s *Site) MakeKeys(name string) {
	s.T.Helper()
	s.Env = append(s.Env, "COSIGN_PASSWORD=pw-0f-the-key")
	s.Tool(0, "cosign", "generate-key-pair", "--output-key-prefix", name)
}
