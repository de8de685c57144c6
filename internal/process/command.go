package process

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
)

const (
	headSize = 1 << 20
	// maxInline is below Linux's limit on the size of one argument.
	maxInline = 100 << 10
	byteOrder = "\ufeff"
)

// Command works out how to run a file, searching searchPath for interpreters. It returns the
// program and its arguments from argv[0] on. Its errors say what is wrong, and the fix.
func Command(file, searchPath string) (program string, args []string, err error) {
	head, executable, err := readHead(file)
	if err != nil {
		return "", nil, err
	}
	absolute, err := filepath.Abs(file)
	if err != nil {
		return "", nil, err
	}
	text, marked := bytes.CutPrefix(head, []byte(byteOrder))
	quoted := shellescape.Quote(file)

	line, _, _ := bytes.Cut(text, []byte("\n"))
	switch {
	case bytes.HasPrefix(head, []byte{0xff, 0xfe}), bytes.HasPrefix(head, []byte{0xfe, 0xff}):
		return "", nil, errors.New("is saved as UTF-16; save it as UTF-8")
	case !isProgram(head) && bytes.Contains(bytes.TrimRight(line, "\r"), []byte("\r")):
		return "", nil, fmt.Errorf(`has CR line endings, which make it one long line; fix it with: perl -pi -e 's/\r\n?/\n/g' %s`, quoted)
	case bytes.HasPrefix(line, []byte("#!")) && len(bytes.Fields(line[2:])) > 0:
		args = strings.Fields(string(line[2:]))
	case strings.EqualFold(filepath.Ext(file), ".sh"):
		args = []string{"/bin/sh", "-e"}
	case !isProgram(head):
		return "", nil, errors.New("is not a script that can be run; begin it with a line such as #!/bin/sh, or begin its name with _ to have it passed over")
	case !executable:
		return "", nil, fmt.Errorf("is a program without an execute bit; fix it with: chmod +x %s", quoted)
	default:
		return absolute, []string{absolute}, nil
	}

	interpreter := interpreterOf(args)
	for _, name := range []string{interpreter, args[0]} {
		program = lookPath(name, searchPath)
		if program == "" {
			return "", nil, fmt.Errorf("needs %s, which is not installed here; install it, or change the #! line", name)
		}
	}

	shell := isShell(interpreter)
	switch {
	case shell && bytes.Contains(text, []byte("\r\n")):
		return "", nil, fmt.Errorf(`has CRLF line endings, which a shell misreads; fix it with: perl -pi -e 's/\r$//' %s`, quoted)
	case !shell || !marked:
		return program, append(args, absolute), nil
	case len(text) > maxInline || bytes.Contains(text, []byte("BASH_SOURCE")) || slices.Contains(args, "-") || slices.Contains(args, "--"):
		return "", nil, fmt.Errorf(`begins with a byte order mark, which a shell misreads; fix it with: perl -pi -e 's/^\xEF\xBB\xBF//' %s`, quoted)
	}
	// A shell would take the byte order mark for a command. This way $0 is still the file.
	return program, append(args, "-c", string(text), absolute), nil
}

func readHead(file string) (head []byte, executable bool, err error) {
	info, err := os.Stat(file)
	if err != nil {
		return nil, false, err
	}
	if !info.Mode().IsRegular() {
		return nil, false, errors.New("is not a regular file")
	}
	f, err := os.Open(file)
	if err != nil {
		return nil, false, err
	}
	defer f.Close()
	head, err = io.ReadAll(io.LimitReader(f, headSize))
	return head, info.Mode()&0o111 != 0, err
}

// isProgram recognises ELF and Mach-O files.
func isProgram(head []byte) bool {
	return slices.ContainsFunc([]string{"\x7fELF", "\xcf\xfa\xed\xfe", "\xca\xfe\xba\xbe"}, func(magic string) bool {
		return bytes.HasPrefix(head, []byte(magic))
	})
}

// lookPath searches the scripts' PATH, which the settings may make differ from this process's.
func lookPath(name, searchPath string) string {
	candidates := []string{name}
	if !strings.Contains(name, "/") {
		candidates = nil
		for _, dir := range filepath.SplitList(searchPath) {
			candidates = append(candidates, filepath.Join(dir, ".")+"/"+name)
		}
	}
	for _, candidate := range candidates {
		if found, err := exec.LookPath(candidate); err == nil {
			return found
		}
	}
	return ""
}
