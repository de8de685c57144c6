package process

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestCommand(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"plain.sh", "true\n", "/bin/sh -e FILE"},
		{"own-line", "#!/bin/sh -u\ntrue\n", "/bin/sh -u FILE"},
		{"env", "#!/usr/bin/env sh\n", "/usr/bin/env sh FILE"},
		{"marked.sh", "\ufefftrue", "/bin/sh -e -c true FILE"},
		{"marked-source.sh", "\ufeffecho $BASH_SOURCE", "begins with a byte order mark"},
		{"utf16.sh", "\xff\xfet\x00", "is saved as UTF-16"},
		{"windows.sh", "true\r\n", "has CRLF line endings"},
		{"mac.sh", "true\rtrue\r", "has CR line endings"},
		{"notes.txt", "words\n", "is not a script"},
		{"program", "\x7fELF", "is a program without an execute bit"},
		{"rare", "#!/usr/bin/env no-such-language\n", "needs no-such-language"},
	} {
		file := filepath.Join(t.TempDir(), c.name)
		if err := os.WriteFile(file, []byte(c.text), 0o600); err != nil {
			t.Fatal(err)
		}
		_, args, err := Command(file, "/usr/bin:/bin")
		got := strings.ReplaceAll(strings.Join(args, " "), file, "FILE")
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%s gives %q, want %q", c.name, got, c.want)
		}
	}
}
