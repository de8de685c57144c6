package process

import (
	"bytes"
	"io"
	"os"
	"sync"
	"time"

	"github.com/step-upgrade/step/internal/console"
)

const (
	maxTailBytes = 256 << 10
	chunkSize    = 32 << 10
	// maxChunks is how far a running job may write ahead of a slow reader.
	maxChunks = 4
	// maxLastChunks is more than a pipe holds. A process that writes beyond it, after its job has ended, waits for the reader again.
	maxLastChunks = 4096
	// lastOutputPatience bounds the wait for a pipe that a detached process keeps open.
	lastOutputPatience = time.Second
)

// output is where a job writes. It is the supervisor's own streams, untouched, unless the
// job's last lines are wanted.
type output struct {
	files   []uintptr
	writers []*os.File
	copying sync.WaitGroup
	queue   *console.Queue
	ended   chan struct{} // closed once the job has

	mu    sync.Mutex
	lines int
	tail  []byte
}

func capture(lines int, queue *console.Queue) (*output, error) {
	o := &output{files: []uintptr{0, 1, 2}, lines: lines, queue: queue, ended: make(chan struct{})}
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
		o.files[i+1] = w.Fd()
		o.writers = append(o.writers, w)
		o.copying.Go(func() { o.copy(r, stream) })
	}
	return o, nil
}

func sameFile(a, b *os.File) bool {
	x, errA := a.Stat()
	y, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(x, y)
}

// copy passes a pipe on to a stream. While the job runs, a slow reader slows it down. Once it has
// ended, the rest is taken at once, so that its last lines are known whatever that reader does.
func (o *output) copy(pipe *os.File, stream io.Writer) {
	defer pipe.Close()
	out := o.queue.Writer(stream)
	buffer := make([]byte, chunkSize)
	spare := maxLastChunks
	for chunks := 1; ; chunks++ {
		n, err := pipe.Read(buffer)
		o.keep(buffer[:n])
		_, _ = out.Write(buffer[:n])
		if err != nil {
			return
		}
		if chunks%maxChunks != 0 {
			continue
		}
		ended := o.ended
		if spare <= 0 {
			ended = nil
		}
		select {
		case <-o.queue.Reached():
		case <-ended:
			spare -= maxChunks
		}
	}
}

func (o *output) keep(p []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.tail = append(o.tail, p...)
	if len(o.tail) > 2*maxTailBytes {
		o.tail = o.tail[:copy(o.tail, o.tail[len(o.tail)-maxTailBytes:])]
	}
}

// started closes the supervisor's copies of the job's ends of the pipes.
func (o *output) started() {
	for _, w := range o.writers {
		_ = w.Close()
	}
}

// finish returns the last lines.
func (o *output) finish() []byte {
	if o.lines == 0 {
		return nil
	}
	close(o.ended)
	drained := make(chan struct{})
	go func() {
		o.copying.Wait()
		close(drained)
	}()
	select {
	case <-drained:
	case <-time.After(lastOutputPatience):
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	tail := o.tail[max(0, len(o.tail)-maxTailBytes):]
	start := len(bytes.TrimSuffix(tail, []byte("\n")))
	for range o.lines {
		if start < 0 {
			break
		}
		start = bytes.LastIndexByte(tail[:start], '\n')
	}
	return bytes.Clone(tail[start+1:])
}
