package oci

import (
	"archive/tar"
	"context"
	"io"
	"os"
	"time"

	"github.com/google/renameio/v2"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Save writes artifacts as an OCI layout in a tar. The file appears only once it is whole.
func (c *Client) Save(ctx context.Context, name string, artifacts []Tagged) error {
	file, err := renameio.NewPendingFile(name, renameio.WithPermissions(0o644))
	if err != nil {
		return Explain(name, err)
	}
	defer file.Cleanup() //nolint:errcheck // It is among the temporary files.
	if err := c.writeLayout(ctx, file.File, artifacts); err != nil {
		return Explain(name, err)
	}
	return Explain(name, file.CloseAtomicallyReplace())
}

// writeLayout ends with the index, so that a file which is cut off lacks that.
func (c *Client) writeLayout(ctx context.Context, file *os.File, artifacts []Tagged) error {
	var blobs []Blob
	seen := map[digest.Digest]bool{}
	add := func(b Blob) {
		if !seen[b.Digest] {
			seen[b.Digest] = true
			blobs = append(blobs, b)
		}
	}
	index := Body{MediaType: ocispec.MediaTypeImageIndex}
	for _, a := range artifacts {
		for _, b := range a.Blobs {
			add(b)
		}
		for _, m := range a.Manifests {
			add(NewBlob(m.MediaType, m.Data))
		}
		root := a.Root().Descriptor
		root.Annotations = nil
		if a.Tag != "" {
			root.Annotations = map[string]string{ocispec.AnnotationRefName: a.Tag}
		}
		index.Manifests = append(index.Manifests, root)
	}
	m := c.startMeter(blobs)
	defer m.stop()
	marker := NewBlob("", []byte(`{"imageLayoutVersion":"`+ocispec.ImageLayoutVersion+`"}`))
	if err := c.appendEntry(ctx, file, ocispec.ImageLayoutFile, marker, m); err != nil {
		return err
	}
	for _, b := range blobs {
		if b.Digest.Validate() != nil {
			return Explain(b.Of, Damagedf("%.80q is no digest", b.Digest))
		}
		if err := c.appendEntry(ctx, file, blobName(b.Digest), b, m); err != nil {
			return err
		}
	}
	if err := c.appendEntry(ctx, file, ocispec.ImageIndexFile, NewBlob("", NewManifest(index).Data), m); err != nil {
		return err
	}
	return tar.NewWriter(file).Close()
}

func (c *Client) appendEntry(ctx context.Context, file *os.File, name string, b Blob, m *meter) error {
	start, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	return c.stream(ctx, b, m, func(r io.Reader) error {
		if _, err := file.Seek(start, io.SeekStart); err != nil {
			return err
		}
		archive := tar.NewWriter(file)
		if err := archive.WriteHeader(&tar.Header{Name: name, Size: b.Size, Mode: 0o644, ModTime: time.Unix(0, 0)}); err != nil {
			return err
		}
		if _, err := io.CopyBuffer(archive, r, make([]byte, min(bufferSize, b.Size+1))); err != nil {
			return err
		}
		return archive.Flush()
	})
}
