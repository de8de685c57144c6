package process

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

func followerAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// hasChildren and processes find nothing: orphans go to launchd here, so a job is only its process group.
func hasChildren() bool { return false }

func processes() []process { return nil }

// Resident is not known without /proc.
func Resident(int) (bytes int, known bool) { return 0, false }
