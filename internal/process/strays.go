package process

import (
	"maps"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// process is a live descendant of this one.
type process struct{ pid, parent, group int }

// strays are a job's descendants that have left its process group, as the command of timeout does.
type strays struct {
	group int
	// earlier are the daemons that earlier jobs left. They, and what they start, are not this job's.
	earlier map[int]bool
}

// watchStrays is called before a job starts.
func watchStrays() strays {
	s := strays{earlier: map[int]bool{}}
	if hasChildren() {
		for _, p := range descendants(nil) {
			s.earlier[p.pid] = true
		}
	}
	return s
}

// signal sends a signal to each stray, and reports whether there was one. Signal 0 only looks.
func (s strays) signal(sig syscall.Signal) (found bool) {
	if !hasChildren() {
		return false
	}
	for _, p := range descendants(s.earlier) {
		if p.group != s.group {
			found = true
			_ = unix.Kill(p.pid, sig)
			if sig != 0 {
				_ = unix.Kill(p.pid, syscall.SIGCONT)
			}
		}
	}
	return found
}

// descendants lists the processes below this one, without the spared ones and theirs.
func descendants(spared map[int]bool) []process {
	children := map[int][]process{}
	for _, p := range processes() {
		if !spared[p.pid] {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	found := map[int]process{}
	for queue := children[os.Getpid()]; len(queue) > 0; queue = queue[1:] {
		// The listing is no snapshot, so a reused pid could make a loop.
		if _, again := found[queue[0].pid]; !again && queue[0].pid != os.Getpid() {
			found[queue[0].pid] = queue[0]
			queue = append(queue, children[queue[0].pid]...)
		}
	}
	return slices.Collect(maps.Values(found))
}
