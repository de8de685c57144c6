package pack

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/step-upgrade/step/internal/oci"
	"github.com/step-upgrade/step/test/harness"
)

// withHeaders has no content after a header, so a size may be any.
func withHeaders(t *testing.T, headers ...tar.Header) oci.Blob {
	var out bytes.Buffer
	compressed := gzip.NewWriter(&out)
	for _, header := range headers {
		harness.Must(t, tar.NewWriter(compressed).WriteHeader(&header))
	}
	harness.Must(t, compressed.Close())
	return oci.NewBlob(filesType, out.Bytes())
}

func TestUnpackingStaysInItsFolderAndItsLimits(t *testing.T) {
	for says, headers := range map[string][]tar.Header{
		`"../escaped" points outside`:          {{Name: "../escaped"}},
		`"files/../../escaped" points outside`: {{Name: "files/../../escaped"}},
		`"/escaped" points outside`:            {{Name: "/escaped"}},
		`"soft" is a link`:                     {{Name: "soft", Typeflag: tar.TypeSymlink, Linkname: ".."}, {Name: "soft/escaped"}},
		`"hard" is a link`:                     {{Name: "hard", Typeflag: tar.TypeLink, Linkname: "../escaped"}},
		"pass the limit of 512 MiB":            {{Name: "large", Size: maxBytes + 1}},
		"in 50,000 files":                      slices.Repeat([]tar.Header{{Name: "./", Typeflag: tar.TypeDir}}, maxFiles+1),
		"file exists":                          {{Name: "twice"}, {Name: "twice"}},
	} {
		outer := t.TempDir()
		inner := filepath.Join(outer, "inner")
		harness.Must(t, os.Mkdir(inner, 0o700))
		harness.Contains(t, fmt.Sprint(unpack(t.Context(), withHeaders(t, headers...), inner)), says)
		beside, err := os.ReadDir(outer)
		harness.Must(t, err)
		harness.Equal(t, "the entries beside the folder", len(beside), 1)
	}
}

func TestAnExecutableFileStaysSo(t *testing.T) {
	program := filepath.Join(t.TempDir(), "tool")
	harness.Must(t, os.WriteFile(program, nil, 0o700))
	data, err := archive(map[string]entry{"tool": {path: program}})
	harness.Must(t, err)
	dir := t.TempDir()
	harness.Must(t, unpack(t.Context(), oci.NewBlob(filesType, data), dir))
	harness.Must(t, syscall.Access(filepath.Join(dir, "tool"), 1))
}
