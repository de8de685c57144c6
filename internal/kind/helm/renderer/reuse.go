package renderer

import (
	"crypto/sha256"
	"encoding/gob"
	"maps"
	"time"

	release "helm.sh/helm/v4/pkg/release/v1"
)

// This file lets a step take the revision that its preflight has just rendered.

// reusableFor is short, as a template may have put the time into a certificate.
const reusableFor = time.Minute

type requestDigest [sha256.Size]byte

// rendering is one that has looked nothing up, and so depends only on its request.
type rendering struct {
	made *release.Release
	at   time.Time
}

func digestOf(request Request) (digest requestDigest, err error) {
	h := sha256.New()
	err = gob.NewEncoder(h).Encode(request)
	h.Sum(digest[:0])
	return digest, err
}

func (r *Renderer) keep(digest requestDigest, made *release.Release) {
	if r.kept == nil {
		r.kept = map[requestDigest]rendering{}
	}
	maps.DeleteFunc(r.kept, func(_ requestDigest, old rendering) bool { return time.Since(old.at) > reusableFor })
	r.kept[digest] = rendering{made: Copy(made), at: time.Now()}
}

// take gives a kept revision once, or nil.
func (r *Renderer) take(digest requestDigest) *release.Release {
	kept, found := r.kept[digest]
	delete(r.kept, digest)
	if !found || time.Since(kept.at) > reusableFor {
		return nil
	}
	info := kept.made.Info
	now := time.Now()
	if info.FirstDeployed.Equal(info.LastDeployed) {
		info.FirstDeployed = now
	}
	info.LastDeployed = now
	return kept.made
}

// Copy is a revision whose own fields, status, labels and hooks can be changed. It shares the chart and the values.
func Copy(r *release.Release) *release.Release {
	other := new(*r)
	other.Info = new(*r.Info)
	other.Labels = maps.Clone(r.Labels)
	other.Hooks = nil
	for _, h := range r.Hooks {
		other.Hooks = append(other.Hooks, new(*h))
	}
	return other
}
