package server

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/semver"

	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps/document"
)

// This file finds kube-apiserver and etcd, or fetches them.

const (
	// DefaultIndex lists the archives that envtest uses, with their checksums.
	DefaultIndex = "https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD/envtest-releases.yaml"
	// AssetsVariable names a folder that has the programs.
	AssetsVariable = "KUBEBUILDER_ASSETS"

	fetchedSeries = "v1.34"
	fetchTimeout  = 15 * time.Minute
	maxDownload   = 1 << 30
)

// Programs are the paths of the two servers.
type Programs struct{ APIServer, Etcd string }

// Folder may also have a kubectl.
func (p Programs) Folder() string { return filepath.Dir(p.APIServer) }

// programsIn searches PATH if folder is empty.
func programsIn(folder string) (p Programs, err error) {
	find := func(name string) string {
		found, missing := exec.LookPath(filepath.Join(folder, name))
		if missing != nil {
			err = fmt.Errorf("has no program %s", name)
		}
		return found
	}
	p = Programs{APIServer: find("kube-apiserver"), Etcd: find("etcd")}
	return p, err
}

// FindPrograms looks in the folder assets if that is given. Else it looks on PATH, then among earlier downloads, and then fetches.
func FindPrograms(ctx context.Context, assets, index string, sink progress.Sink) (Programs, error) {
	if assets != "" {
		folder, _ := filepath.Abs(assets)
		p, err := programsIn(folder)
		if err != nil {
			return p, fmt.Errorf("%s is %s, which %w", AssetsVariable, assets, err)
		}
		return p, nil
	}
	if p, err := programsIn(""); err == nil {
		return p, nil
	}
	cache, err := os.UserCacheDir()
	folder := filepath.Join(cache, "step", fmt.Sprintf("envtest-%s-%s-%s", fetchedSeries, runtime.GOOS, runtime.GOARCH))
	if _, missing := programsIn(folder); err == nil && missing != nil {
		err = fetch(ctx, index, folder, sink)
	}
	if err != nil {
		return Programs{}, fmt.Errorf("kube-apiserver and etcd are not on PATH, and could not be fetched: %w\nPut them on PATH, or in a folder that %s names", err, AssetsVariable)
	}
	return programsIn(folder)
}

// archive is an entry of the index. Its hash is SHA-512.
type archive struct {
	Hash     string `yaml:"hash"`
	SelfLink string `yaml:"selfLink"`
}

func fetch(ctx context.Context, index, folder string, sink progress.Sink) error {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	sink.Emit(progress.Fetching{From: withoutPassword(index), Into: folder})
	newest, err := newestArchive(ctx, index)
	if err != nil {
		return err
	}
	data, err := download(ctx, newest.SelfLink)
	if err != nil {
		return err
	}
	if sum := sha512.Sum512(data); hex.EncodeToString(sum[:]) != newest.Hash {
		return fmt.Errorf("%s does not have the checksum that the index gives", withoutPassword(newest.SelfLink))
	}
	// The folder appears whole, or not at all.
	if err := os.MkdirAll(filepath.Dir(folder), 0o755); err != nil {
		return err
	}
	partial, err := os.MkdirTemp(filepath.Dir(folder), "partial-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(partial)
	if err := unpack(data, partial); err != nil {
		return err
	}
	if _, err := programsIn(partial); err != nil {
		return fmt.Errorf("%s %w", withoutPassword(newest.SelfLink), err)
	}
	if _, err := programsIn(folder); err == nil {
		return nil // Another run was faster.
	}
	return errors.Join(os.RemoveAll(folder), os.Rename(partial, folder))
}

func newestArchive(ctx context.Context, index string) (newest archive, err error) {
	text, err := download(ctx, index)
	if err != nil {
		return newest, err
	}
	var listed struct{ Releases map[string]map[string]archive }
	root, err := document.ParseOne(text)
	if err != nil || root == nil || root.Decode(&listed) != nil {
		listed.Releases = nil // What is no index lists nothing.
	}
	best := ""
	for name, archives := range listed.Releases {
		own, has := archives[fmt.Sprintf("envtest-%s-%s-%s.tar.gz", name, runtime.GOOS, runtime.GOARCH)]
		if has && semver.MajorMinor(name) == fetchedSeries && semver.Prerelease(name) == "" && semver.Compare(name, best) > 0 {
			best = name
			newest = own
		}
	}
	if best == "" {
		return newest, fmt.Errorf("%s lists no Kubernetes %s for %s/%s", withoutPassword(index), fetchedSeries, runtime.GOOS, runtime.GOARCH)
	}
	return newest, nil
}

func download(ctx context.Context, address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, errors.New("the address is not a URL")
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", withoutPassword(address), reply.Status)
	}
	return io.ReadAll(io.LimitReader(reply.Body, maxDownload))
}

func withoutPassword(address string) string {
	parsed, err := url.Parse(strings.TrimSpace(address))
	if err != nil {
		return "the index"
	}
	return parsed.Redacted()
}

func unpack(data []byte, folder string) error {
	unzipped, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return err
	}
	files := tar.NewReader(unzipped)
	for {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if name := path.Base(header.Name); header.Typeflag == tar.TypeReg && slices.Contains([]string{"kube-apiserver", "etcd", "kubectl"}, name) {
			f, err := os.OpenFile(filepath.Join(folder, name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
			if err != nil {
				return err
			}
			_, err = io.Copy(f, files)
			if err := errors.Join(err, f.Close()); err != nil {
				return err
			}
		}
	}
}
