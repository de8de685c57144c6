package pack

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/step-upgrade/step/internal/oci"
	"github.com/step-upgrade/step/internal/steps"
)

// This file writes and reads the archive that has a package's files. That has only folders and plain files, with no owners and no times.

const (
	plainMode      = 0o644
	executableMode = 0o755
)

// entry is a file, by its path or its content. A folder has neither.
type entry struct {
	path string
	data []byte
}

func (e entry) open() (*tar.Header, io.ReadCloser, error) {
	header := &tar.Header{Typeflag: tar.TypeReg, Mode: plainMode, Size: int64(len(e.data)), ModTime: time.Unix(0, 0)}
	if e.path == "" {
		if e.data == nil {
			header.Typeflag = tar.TypeDir
			header.Mode = executableMode
		}
		return header, io.NopCloser(bytes.NewReader(e.data)), nil
	}
	info, err := os.Stat(e.path)
	if err != nil {
		return nil, nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, nil, &steps.Problem{Path: e.path, Text: "is not a regular file"}
	}
	header.Size = info.Size()
	if info.Mode()&0o100 != 0 {
		header.Mode = executableMode
	}
	file, err := os.Open(e.path)
	return header, file, err
}

func archive(entries map[string]entry) ([]byte, error) {
	var out bytes.Buffer
	compressed := gzip.NewWriter(&out)
	w := tar.NewWriter(compressed)
	var size int64
	for i, name := range slices.Sorted(maps.Keys(entries)) {
		header, content, err := entries[name].open()
		if err != nil {
			return nil, err
		}
		header.Name = name
		size += header.Size
		if size > maxBytes || i >= maxFiles {
			err = &steps.Problem{Path: cmp.Or(entries[name].path, name), Text: "takes the package past " + limits}
		} else if err = w.WriteHeader(header); err == nil {
			_, err = io.Copy(w, content)
		}
		content.Close()
		if err != nil {
			return nil, err
		}
	}
	err := errors.Join(w.Close(), compressed.Close())
	return out.Bytes(), err
}

// unpack has read all of the blob, and found its digest right, if it succeeds.
func unpack(ctx context.Context, files oci.Blob, dir string) error {
	if files.Size > maxBytes {
		return oci.Damagedf("its files pass %s", limits)
	}
	r, err := files.Open(ctx)
	if err != nil {
		return err
	}
	defer r.Close()
	buffered := bufio.NewReaderSize(r, 64<<10)
	err = extract(buffered, dir)
	_, altered := io.Copy(io.Discard, buffered)
	return cmp.Or(altered, err)
}

func extract(r io.Reader, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	plain, err := gzip.NewReader(r)
	if err != nil {
		return oci.Damagedf("its files cannot be unpacked: %v", err)
	}
	files := tar.NewReader(plain)
	left := int64(maxBytes)
	for count := 0; ; count++ {
		header, err := files.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return oci.Damagedf("its files cannot be unpacked: %v", err)
		case !filepath.IsLocal(header.Name):
			return oci.Damagedf("its entry %.120q points outside its folder", header.Name)
		case header.Typeflag != tar.TypeReg && header.Typeflag != tar.TypeDir:
			return oci.Damagedf("its entry %.120q is a link or a device, which could point outside its folder", header.Name)
		case header.Size > left || count == maxFiles:
			return oci.Damagedf("its files pass %s", limits)
		}
		left -= header.Size
		if err := extractOne(root, header, files); err != nil {
			return err
		}
	}
}

func extractOne(root *os.Root, header *tar.Header, content io.Reader) error {
	if header.Typeflag == tar.TypeDir {
		return root.MkdirAll(header.Name, executableMode)
	}
	if err := root.MkdirAll(filepath.Dir(header.Name), executableMode); err != nil {
		return err
	}
	file, err := root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fs.FileMode(header.Mode&executableMode|plainMode))
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
