package runner

import (
	"bufio"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"sync"

	"github.com/step-upgrade/step/internal/progress"
)

// This file keeps each cluster's output apart.

// Logs is a folder with a file for each cluster.
type Logs struct {
	// Dir is made when it is first needed. If it is empty, it is a temporary one.
	Dir string
	// Echo, if set, also gets each line.
	Echo     func(contextName, line string)
	Progress progress.Sink

	once sync.Once
	err  error
}

func (l *Logs) makeDir() error {
	l.once.Do(func() {
		if l.Dir == "" {
			l.Dir, l.err = os.MkdirTemp("", "step-fleet-")
		} else {
			l.err = os.MkdirAll(l.Dir, 0o700)
		}
		if l.err == nil && l.Echo == nil {
			l.Progress.Emit(progress.FleetNews{Text: "each cluster's log is in " + l.Dir})
		}
	})
	return l.err
}

// fileName is one of its own for each context, whatever signs that has.
func fileName(contextName string) string { return url.PathEscape(contextName) }

// logFile is one cluster's.
type logFile struct {
	file *os.File
	// echo and echoed are nil without [Logs.Echo].
	echo   *io.PipeWriter
	echoed chan struct{}
}

func (l *Logs) open(contextName string) (*logFile, error) {
	if err := l.makeDir(); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(l.Dir, fileName(contextName)+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	log := &logFile{file: file}
	if err != nil || l.Echo == nil {
		return log, err
	}
	out, in := io.Pipe()
	log.echo = in
	log.echoed = make(chan struct{})
	go func() {
		defer close(log.echoed)
		lines := bufio.NewReaderSize(out, 64<<10)
		for line, _, err := lines.ReadLine(); err == nil; line, _, err = lines.ReadLine() {
			l.Echo(contextName, string(line))
		}
	}()
	return log, nil
}

func (f *logFile) writer() io.Writer {
	if f.echo == nil {
		return f.file
	}
	return io.MultiWriter(f.echo, f.file)
}

func (f *logFile) close() error {
	if f.echo != nil {
		f.echo.Close()
		<-f.echoed
	}
	return f.file.Close()
}
