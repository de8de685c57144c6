package script

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func executable() (string, error) { return os.Executable() }

func bootID() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid")
	return id
}

// adoptOrphans leaves them to launchd, which reaps them.
func adoptOrphans() {}

func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
