package renderer

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"runtime"
	"runtime/debug"
	"sync"

	"github.com/step-upgrade/step/internal/kube/cluster"
)

// This file is the child's end.

type server struct {
	in *gob.Decoder

	mu  sync.Mutex
	out *gob.Encoder
}

// Serve renders charts until its input ends, or a chart passes a limit. The process has to exit then, as that chart is still at work.
func Serve(in io.Reader, out io.Writer) error {
	s := &server{in: gob.NewDecoder(in), out: gob.NewEncoder(out)}
	log.SetFlags(0)
	log.SetOutput(s)
	// One thread renders, and the other watches it. More would only spend the processor time on collecting garbage.
	runtime.GOMAXPROCS(2)
	for {
		var request Request
		err := s.in.Decode(&request)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		result, err := s.withinLimits(request)
		if err == nil {
			err = s.send(result)
		}
		if err != nil || result.Exceeded != nil {
			return err
		}
		debug.FreeOSMemory()
	}
}

func (s *server) send(m message) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.out.Encode(m)
}

// Write passes on a line of the standard logger, to which Helm's library writes its warnings.
func (s *server) Write(line []byte) (int, error) {
	return len(line), s.send(message{Warning: string(line)})
}

func (s *server) withinLimits(request Request) (message, error) {
	// Garbage is collected well before the limit, so that only what a chart holds on to can reach it.
	debug.SetMemoryLimit(int64(request.Limits.MemoryMiB) << 20 * 3 / 4)
	var result message
	done := make(chan struct{})
	go func() {
		defer close(done)
		result = s.render(request)
	}()
	exceeded, err := request.Limits.watch(done)
	if exceeded != nil || err != nil {
		return message{Exceeded: exceeded}, err
	}
	return result, nil
}

// maxFailure cuts a message in which a chart has put what it has blown up.
const maxFailure = 1 << 20

func (s *server) render(request Request) message {
	made, err := dryRun(request, s.lookups())
	if err != nil {
		return failure(err)
	}
	if exceeded := request.Limits.checkOutput(made); exceeded != nil {
		return message{Exceeded: exceeded}
	}
	encoded, err := json.Marshal(made)
	if err != nil {
		return failure(err)
	}
	return message{Release: encoded}
}

func failure(err error) message {
	if exceeded := tooDeep(err); exceeded != nil {
		return message{Exceeded: exceeded}
	}
	if len(err.Error()) > maxFailure {
		return message{Exceeded: &LimitError{Limit: "1 MiB for the message with which it fails", Fixed: true}}
	}
	return message{Failure: err.Error()}
}

// lookups asks the parent, which has the credentials and the lock. It asks once for each path.
func (s *server) lookups() http.RoundTripper {
	known := map[string]*answer{}
	return cluster.RoundTripper(func(r *http.Request) (*http.Response, error) {
		if r.Method != http.MethodGet {
			return nil, errors.New("rendering a chart may only read")
		}
		path := r.URL.RequestURI()
		if known[path] == nil {
			got, err := s.ask(path)
			if err != nil {
				return nil, fmt.Errorf("cannot ask the cluster: %w", err)
			}
			known[path] = got
		}
		return &http.Response{
			StatusCode: known[path].Status,
			Header:     http.Header{"Content-Type": {known[path].ContentType}},
			Body:       io.NopCloser(bytes.NewReader(known[path].Body)),
			Request:    r,
		}, nil
	})
}

func (s *server) ask(path string) (*answer, error) {
	if err := s.send(message{Lookup: path}); err != nil {
		return nil, err
	}
	got := new(answer)
	return got, s.in.Decode(got)
}
