package harness

import (
	"path/filepath"
	"regexp"
	"strings"
)

// Follow does what blocks of the docs tell a reader to do, as if in one shell. It saves the blocks that name a file,
// runs sh blocks, which must succeed, and holds console blocks to the output that they show.
func (s *Site) Follow(blocks ...Block) {
	s.T.Helper()
	state := filepath.Join(s.T.TempDir(), "state")
	inShell := func(commands string) string {
		return "[ ! -e " + state + " ] || . " + state + "\n" + commands + "\n{ export -p; printf 'cd %q' \"$PWD\"; } >" + state
	}
	for _, block := range blocks {
		switch {
		case block.File != "":
			s.Write(block.File, block.Text)
		case block.Language == "sh":
			s.Shell(0, inShell(block.Text))
		case block.Language == "console":
			for _, part := range strings.Split("\n"+block.Text, "\n$ ")[1:] {
				command, shown, _ := strings.Cut(part, "\n")
				// Only a command that is shown to stop may do so.
				if stops.MatchString(shown) {
					command = "! " + command
				}
				if output := s.Shell(0, inShell(command+" 2>&1 || exit 1")).Stdout; !shows(output, shown) {
					s.T.Fatalf("%s printed:\n%s\nThe docs show:\n%s", command, output, shown)
				}
			}
		}
	}
}

var (
	stops = regexp.MustCompile(`(?m)^(Failed|Refused|Held|Waiting): | is (unsafe|wrong):$`)
	times = regexp.MustCompile(`\d\d:\d\d:\d\d|\d+s ago`)
)

// shows reports whether output begins as the docs show it. "..." stands for any text, and a time for any time.
func shows(output, shown string) bool {
	pattern := regexp.QuoteMeta(times.ReplaceAllString(strings.TrimSpace(shown), "TIME"))
	pattern = strings.NewReplacer("\\.\\.\\.\n", ".*", "\n\\.\\.\\.", ".*", `\.\.\.`, ".*").Replace(pattern)
	return regexp.MustCompile("(?s)^" + pattern).MatchString(times.ReplaceAllString(output, "TIME"))
}

// Page is the blocks of a page, with pairs of old and new text replaced in them.
func (s *Site) Page(page string, replace ...string) []Block {
	s.T.Helper()
	blocks := Blocks(s.T, page)
	for i := range blocks {
		blocks[i].Text = strings.NewReplacer(replace...).Replace(blocks[i].Text)
	}
	return blocks
}
