package harness

import (
	"net"
	"net/url"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd/api"
)

// Fault is what a relay does to traffic.
type Fault int

// The faults.
const (
	// Pass forwards everything.
	Pass Fault = iota
	// Drop closes every connection.
	Drop
	// Mute keeps connections open and forwards nothing.
	Mute
	// LoseReplies lets requests through, and discards the answers.
	LoseReplies
)

// Relay is a loopback TCP relay in front of an API server.
type Relay struct {
	listener net.Listener
	target   string
	delay    time.Duration

	mu    sync.Mutex
	fault Fault
	conns []net.Conn
}

// Relay starts a relay that adds roundTrip to each round trip, and returns a kubeconfig that goes through it.
func (s *Server) Relay(t testing.TB, roundTrip time.Duration) (*Relay, *api.Config) {
	t.Helper()
	SkipIfShort(t, "an API server")
	host, err := url.Parse(s.Config.Host)
	Must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	r := &Relay{listener: listener, target: host.Host, delay: roundTrip / 2}
	t.Cleanup(func() { _ = listener.Close(); r.Set(Drop) })
	go r.serve()
	config := s.Kubeconfig("relay")
	config.Clusters["relay"].Server = "https://" + listener.Addr().String()
	return r, config
}

// Set changes the fault. A connection that has lost bytes stays silent for good, as after a failover.
func (r *Relay) Set(fault Fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.fault = fault; fault == Drop {
		for _, conn := range r.conns {
			_ = conn.Close()
		}
		r.conns = nil
	}
}

func (r *Relay) current() Fault {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.fault
}

func (r *Relay) serve() {
	for {
		client, err := r.listener.Accept()
		if err != nil {
			return
		}
		if r.current() == Drop {
			_ = client.Close()
			continue
		}
		server, err := net.Dial("tcp", r.target)
		if err != nil {
			_ = client.Close()
			continue
		}
		r.mu.Lock()
		r.conns = append(r.conns, client, server)
		r.mu.Unlock()
		go r.forward(client, server, func(f Fault) bool { return f == Mute })
		go r.forward(server, client, func(f Fault) bool { return f == Mute || f == LoseReplies })
	}
}

func (r *Relay) forward(from, to net.Conn, loses func(Fault) bool) {
	type packet struct {
		data []byte
		due  time.Time
	}
	// A queue delays bytes without limiting how many are in flight.
	queue := make(chan packet, 4096)
	defer close(queue)
	go func() {
		defer to.Close()
		for p := range queue {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data)
		}
	}()
	buffer := make([]byte, 64<<10)
	for broken := false; ; {
		n, err := from.Read(buffer)
		if broken = broken || loses(r.current()); !broken && n > 0 {
			queue <- packet{data: append([]byte(nil), buffer[:n]...), due: time.Now().Add(r.delay)}
		}
		if err != nil {
			return
		}
	}
}
