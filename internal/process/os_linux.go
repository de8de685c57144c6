package process

import (
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// executable still names this very program after an upgrade has replaced its file.
func executable() (string, error) {
	if _, err := os.Stat("/proc/self/exe"); err == nil {
		return "/proc/self/exe", nil
	}
	return os.Executable()
}

func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}

// adoptOrphans makes scripts' orphans this process's children, so that it can reap them
// where process 1 does not.
func adoptOrphans() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

func followerAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGTERM}
}

func hasChildren() bool {
	var info unix.Siginfo
	return unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) != unix.ECHILD
}

// processes lists the live processes. It is empty if /proc is another pid namespace's, whose numbers mean other processes here.
func processes() []process {
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return nil
	}
	all, _ := procfs.AllProcs() // Without a listing, a job is only its process group.
	var list []process
	for _, p := range all {
		stat, err := p.Stat()
		if err != nil {
			continue // It has ended since it was listed.
		}
		// The state is only the first thread's. While other threads remain, the process may run, and keeps its children.
		if stat.State != "Z" || stat.NumThreads != 1 {
			list = append(list, process{pid: p.PID, parent: stat.PPID, group: stat.PGRP})
		}
	}
	return list
}

// Resident is how many bytes of memory a child has in use, if /proc tells.
func Resident(pid int) (bytes int, known bool) {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return 0, false
	}
	stat, err := p.Stat()
	// In the /proc of another pid namespace, the number means another process.
	if err != nil || stat.PPID != os.Getpid() {
		return 0, false
	}
	return stat.ResidentMemory(), true
}
