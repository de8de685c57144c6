// Package image reads references to container images, finds them in objects, and moves them to a site's registry. It sends nothing.
package image

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
)

// Ref is a reference in its full form, such as docker.io/library/busybox:1.37. It has a tag, a digest or both.
type Ref string

// Parse completes a reference as a container runtime does.
func Parse(text string) (Ref, error) {
	named, err := reference.ParseNormalizedNamed(strings.TrimSpace(text))
	if err != nil {
		return "", fmt.Errorf("%.120q is not an image such as quay.io/team/app:v1", text)
	}
	return Ref(reference.TagNameOnly(named).String()), nil
}

func (r Ref) split() (repository, tag string, pinned digest.Digest) {
	name, after, _ := strings.Cut(string(r), "@")
	if colon := strings.LastIndexByte(name, ':'); colon > strings.LastIndexByte(name, '/') {
		return name[:colon], name[colon+1:], digest.Digest(after)
	}
	return name, "", digest.Digest(after)
}

// Repository is the host and the path.
func (r Ref) Repository() string {
	repository, _, _ := r.split()
	return repository
}

// Host is that of its registry, with any port.
func (r Ref) Host() string {
	host, _, _ := strings.Cut(string(r), "/")
	return host
}

// Tag may be empty.
func (r Ref) Tag() string {
	_, tag, _ := r.split()
	return tag
}

// Digest may be empty.
func (r Ref) Digest() digest.Digest {
	_, _, pinned := r.split()
	return pinned
}

// At is the reference with another digest. An empty one changes nothing.
func (r Ref) At(pinned digest.Digest) Ref {
	if pinned == "" {
		return r
	}
	name, _, _ := strings.Cut(string(r), "@")
	return Ref(name + "@" + string(pinned))
}

// Registry is a host, and perhaps a path, below which a site keeps its copies of images.
type Registry string

// NoRegistry is how a person says that images stay where they are.
const NoRegistry Registry = "none"

// ParseRegistry allows for the schemes and the slash that people paste with one.
func ParseRegistry(text string) (Registry, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	if _, rest, found := strings.Cut(text, "://"); found {
		text = rest
	}
	text = strings.TrimRight(text, "/")
	if strings.Contains(text, "@") {
		return "", errors.New("a registry is given without a login or a digest; log in with docker login or helm registry login")
	}
	if _, err := reference.ParseNamed(text + "/host/path"); err != nil && Registry(text) != NoRegistry {
		return "", fmt.Errorf("%.120q is not a registry such as registry.example.com or registry.example.com:5000/shop", text)
	}
	return Registry(text), nil
}

func (g Registry) has(r Ref) bool { return strings.HasPrefix(string(r), string(g)+"/") }

// Place is where the registry has its copy of an image. One that lies there already stays.
func (g Registry) Place(r Ref) Ref {
	if g.has(r) {
		return r
	}
	host, rest, _ := strings.Cut(string(r), "/")
	return Ref(fmt.Sprintf("%s/%s/%s", g, strings.ReplaceAll(strings.ToLower(host), ":", "-"), rest))
}

var portInPath = regexp.MustCompile(`^([^/]+\.[a-z0-9]+|localhost)-([0-9]+)/`)

// origin is the inverse of [Registry.Place].
func (g Registry) origin(r Ref) Ref {
	return Ref(portInPath.ReplaceAllString(strings.TrimPrefix(string(r), string(g)+"/"), "$1:$2/"))
}
