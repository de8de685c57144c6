package checkout

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
)

// This file finds the tree as it was at an earlier version.

// Previous is such a tree.
type Previous struct {
	Dir string
	// Packed is nil unless it comes from a package.
	Packed *steps.Packed
	// scratch is the folder that a commit was checked out into, if one was.
	scratch string
}

// Remove deletes what [FindPrevious] has made.
func (p *Previous) Remove() {
	if p.scratch != "" {
		_ = os.RemoveAll(p.scratch) // It is among the temporary files.
	}
}

// FindPrevious takes a tree's folder, the top of a checkout that has it, or a commit of the repository of the tree at hand.
// applied is where the earlier version came from, if that is known.
func FindPrevious(ctx context.Context, treeDir, given string, applied checkpoint.Source) (*Previous, error) {
	top := repositoryOf(treeDir)
	places := []string{applied.Path, filepath.Base(steps.RealPath(treeDir))}
	if top != "" {
		relative, _ := filepath.Rel(top, steps.RealPath(treeDir)) // Both are absolute.
		places = slices.Insert(places, 1, relative)
	}
	revision, inGit := strings.CutPrefix(given, checkpoint.GitPrefix)
	if !inGit {
		if !isFolder(given) {
			return nil, errors.New("there is no such folder or package; for a commit, write git:COMMIT")
		}
		return &Previous{Dir: treeBelow(given, places)}, nil
	}
	if top == "" {
		return nil, fmt.Errorf("%s is in no git checkout; give a folder", treeDir)
	}
	commit, err := git(ctx, top, "rev-parse", "--verify", "--quiet", "--end-of-options", revision+"^{commit}")
	if err != nil {
		return nil, fmt.Errorf("the checkout in %s does not have that commit; fetch it first, or give a folder", top)
	}
	scratch, err := os.MkdirTemp("", "step-previous-")
	if err != nil {
		return nil, err
	}
	found := &Previous{scratch: scratch}
	if err := checkOut(ctx, top, string(bytes.TrimSpace(commit)), scratch); err != nil {
		found.Remove()
		return nil, err
	}
	found.Dir = treeBelow(scratch, places)
	return found, nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// treeBelow is the first of some places in a folder that exists, or else that folder.
func treeBelow(dir string, places []string) string {
	for _, place := range places {
		if filepath.IsLocal(place) && isFolder(filepath.Join(dir, place)) {
			return filepath.Join(dir, place)
		}
	}
	return dir
}

// checkOut borrows the repository's objects, so it copies none and writes nothing there. A clone would not do so for a shallow one.
func checkOut(ctx context.Context, top, commit, into string) error {
	objects, err := git(ctx, top, "rev-parse", "--path-format=absolute", "--git-path", "objects")
	if err == nil {
		_, err = git(ctx, into, "init", "--quiet", "--template=", "--object-format="+objectFormat(commit))
	}
	if err == nil {
		err = os.WriteFile(filepath.Join(into, ".git", "objects", "info", "alternates"), objects, 0o600)
	}
	if err == nil {
		_, err = git(ctx, into, "read-tree", "--reset", "-u", commit)
	}
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		return fmt.Errorf("git cannot check it out: %s", bytes.TrimSpace(exit.Stderr))
	}
	return err
}

func objectFormat(commit string) string {
	if len(commit) == hex.EncodedLen(sha256.Size) {
		return "sha256"
	}
	return "sha1"
}
