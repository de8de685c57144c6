package process

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"syscall"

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

func hasChildren() bool {
	var info unix.Siginfo
	return unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) != unix.ECHILD
}

// processes lists the live processes. It is empty if /proc is another pid namespace's, whose numbers mean other processes here.
func processes() []process {
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return nil
	}
	entries, _ := os.ReadDir("/proc")
	var list []process
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		// The command's name, in brackets, may hold anything.
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		// The state is only the first thread's. While other threads remain, the process may run, and keeps its children.
		const state, parent, group, threads = 0, 1, 2, 17
		if len(fields) > threads && (fields[state] != "Z" || fields[threads] != "1") {
			p := process{pid: pid}
			p.parent, _ = strconv.Atoi(fields[parent])
			p.group, _ = strconv.Atoi(fields[group])
			list = append(list, p)
		}
	}
	return list
}
