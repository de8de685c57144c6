package harness

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
)

// Block is a fenced block of a Markdown page.
type Block struct {
	Heading  string
	Language string
	Text     string
	// File is set if the line before says to save the block "as `FILE`:".
	File string
}

var saveAs = regexp.MustCompile("Save .*as `([^`]+)`:\n")

// Blocks reads the fenced blocks of a page of the repository.
func Blocks(t testing.TB, page string) []Block {
	t.Helper()
	var blocks []Block
	var open *Block
	heading, indent, file := "", "", ""
	for line := range strings.Lines(RepoFile(t, page)) {
		before, language, fence := strings.Cut(line, "```")
		switch fence = fence && strings.TrimSpace(before) == ""; {
		case fence && open == nil:
			open, indent = &Block{Heading: heading, Language: strings.TrimSpace(language), File: file}, before
			file = ""
		case fence:
			blocks, open = append(blocks, *open), nil
		case open != nil:
			open.Text += strings.TrimPrefix(line, indent)
		case strings.HasPrefix(line, "#"):
			heading = strings.TrimSpace(strings.TrimLeft(line, "#"))
		case saveAs.MatchString(line):
			file = saveAs.FindStringSubmatch(line)[1]
		}
	}
	return blocks
}

// BlockUnder is the first block of a language below a heading.
func BlockUnder(t testing.TB, page, heading, language string) string {
	t.Helper()
	for _, block := range Blocks(t, page) {
		if block.Heading == heading && block.Language == language {
			return block.Text
		}
	}
	t.Fatalf("%s has no %s block under %q", page, language, heading)
	return ""
}

// Generated checks that a file of the repository is as the code would write it. With TEST_UPDATE set, it writes it.
func Generated(t testing.TB, name, content string) {
	t.Helper()
	path := filepath.Join(Root(), name)
	if os.Getenv("TEST_UPDATE") != "" {
		Must(t, os.WriteFile(path, []byte(content), 0o644))
	}
	if stored, _ := os.ReadFile(path); string(stored) != content {
		t.Fatalf("%s is out of date; run: make generate", name)
	}
}

// Pages lists the repository's Markdown files.
func Pages(t testing.TB) []string {
	t.Helper()
	pages, err := doublestar.Glob(os.DirFS(Root()), "**/*.md")
	Must(t, err)
	if len(pages) == 0 {
		t.Fatalf("%s has no Markdown files", Root())
	}
	return pages
}
