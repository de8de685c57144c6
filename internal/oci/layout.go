package oci

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/errdef"
)

// This file reads an OCI layout, in a tar or in a folder. The library's reader would read every manifest first, and an altered one would stop all.

const maxEntries = 200_000

// Layout is one that is open.
type Layout struct {
	// Index has what index.json lists.
	Index []ocispec.Descriptor

	file *os.File
	// entries is nil for a folder.
	entries map[string]*io.SectionReader
}

// IsLayout reports a file, or a folder that holds a layout.
func IsLayout(name string) bool {
	info, err := os.Stat(name)
	if err == nil && info.IsDir() {
		_, err = os.Stat(filepath.Join(name, ocispec.ImageLayoutFile))
	}
	return err == nil
}

// OpenLayout reads only a tar's headers and its index. Close it when done.
func OpenLayout(name string) (*Layout, error) {
	info, err := os.Stat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, Damagedf("there is no such file; for a package in a registry, write oci://HOST/PATH:TAG")
	case err != nil:
		return nil, err
	case !info.IsDir() && !info.Mode().IsRegular():
		return nil, Damagedf("it is a pipe or a device; save it to a file first")
	}
	l := &Layout{}
	if l.file, err = os.Open(name); err != nil {
		return nil, err
	}
	if !info.IsDir() {
		err = l.listEntries()
	}
	if err == nil {
		err = l.readIndex()
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// Close closes the file.
func (l *Layout) Close() { l.file.Close() }

func (l *Layout) listEntries() error {
	l.entries = map[string]*io.SectionReader{}
	archive := tar.NewReader(l.file)
	for count := 0; count < maxEntries; count++ {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil && count == 0:
			return Damagedf("it is no tar file, or is cut off; if it has been compressed, uncompress it first")
		case errors.Is(err, io.ErrUnexpectedEOF):
			return Damagedf("the file is cut off; copy it again")
		case err != nil:
			return Damagedf("the file is damaged (%v); copy it again", err)
		case !filepath.IsLocal(header.Name):
			return Damagedf("its entry %.120q points outside its folder", header.Name)
		}
		start, err := l.file.Seek(0, io.SeekCurrent)
		if err != nil {
			return err
		}
		if header.Typeflag == tar.TypeReg {
			l.entries[path.Clean(header.Name)] = io.NewSectionReader(l.file, start, header.Size)
		}
	}
	return Damagedf("it has more than the limit of 200,000 entries")
}

func (l *Layout) open(name string) (io.ReadCloser, error) {
	if l.entries == nil {
		return os.Open(filepath.Join(l.file.Name(), name))
	}
	entry := l.entries[name]
	if entry == nil {
		return nil, fs.ErrNotExist
	}
	return io.NopCloser(io.NewSectionReader(entry, 0, entry.Size())), nil
}

func (l *Layout) readIndex() error {
	r, err := l.open(ocispec.ImageIndexFile)
	if errors.Is(err, fs.ErrNotExist) {
		return Damagedf("it has no %s, so it is cut off, or is no package", ocispec.ImageIndexFile)
	} else if err != nil {
		return err
	}
	defer r.Close()
	var index ocispec.Index
	if err := json.NewDecoder(io.LimitReader(r, maxManifestSize)).Decode(&index); err != nil {
		return Damagedf("its %s is damaged: %v", ocispec.ImageIndexFile, err)
	}
	l.Index = index.Manifests
	return nil
}

func blobName(d digest.Digest) string {
	return path.Join(ocispec.ImageBlobsDir, d.Algorithm().String(), d.Encoded())
}

// Fetch is for [Blob.Open], which checks the digest.
func (l *Layout) Fetch(_ context.Context, d ocispec.Descriptor) (io.ReadCloser, error) {
	r, err := l.open(blobName(d.Digest))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errdef.ErrNotFound
	}
	return r, err
}
