package script

import (
	"bytes"
	"io"
	"os"
	"sync"
	"time"
)

const maxTailBytes = 256 << 10

// output is where a job writes. It is the supervisor's own streams, untouched, unless the
// job's last lines are wanted.
type output struct {
	files   []uintptr
	writers []*os.File
	copying sync.WaitGroup

	mu    sync.Mutex
	lines int
	tail  []byte
}

func capture(lines int) (*output, error) {
	o := &output{files: []uintptr{0, 1, 2}, lines: lines}
	if lines == 0 {
		return o, nil
	}
	for i, stream := range []*os.File{os.Stdout, os.Stderr} {
		if i == 1 && sameFile(os.Stdout, os.Stderr) {
			o.files[2] = o.files[1] // One pipe keeps the order of the lines.
			break
		}
		r, w, err := os.Pipe()
		if err != nil {
			o.started()
			return nil, err
		}
		o.files[i+1], o.writers = w.Fd(), append(o.writers, w)
		o.copying.Go(func() {
			defer r.Close()
			_, _ = io.Copy(io.MultiWriter(o, stream), r)
		})
	}
	return o, nil
}

func sameFile(a, b *os.File) bool {
	x, errA := a.Stat()
	y, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(x, y)
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.tail = append(o.tail, p...); len(o.tail) > 2*maxTailBytes {
		o.tail = o.tail[:copy(o.tail, o.tail[len(o.tail)-maxTailBytes:])]
	}
	return len(p), nil
}

// started closes the supervisor's copies of the job's ends of the pipes.
func (o *output) started() {
	for _, w := range o.writers {
		_ = w.Close()
	}
}

// finish returns the last lines. It gives up on a pipe that a detached process keeps open.
func (o *output) finish() []byte {
	if o.lines == 0 {
		return nil
	}
	drained := make(chan struct{})
	go func() { o.copying.Wait(); close(drained) }()
	select {
	case <-drained:
	case <-time.After(time.Second):
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	tail := o.tail[max(0, len(o.tail)-maxTailBytes):]
	start := len(bytes.TrimSuffix(tail, []byte("\n")))
	for n := 0; n < o.lines && start >= 0; n++ {
		start = bytes.LastIndexByte(tail[:start], '\n')
	}
	return bytes.Clone(tail[start+1:])
}
