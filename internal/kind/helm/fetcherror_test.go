package helm

import (
	"errors"
	"io"
	"net"
	"net/url"
	"syscall"
	"testing"
)

func TestWhichErrorsOfFetchingMayPass(t *testing.T) {
	for err, want := range map[error]bool{
		errors.New("failed to fetch https://example.com/a.tgz : 503 Service Unavailable"): true,
		errors.New(`GET "https://example.com/v2/a": response status code 429: slow down`): true,
		errors.New("failed to fetch https://example.com:503/a-503.tgz : 404 Not Found"):   false,
		&url.Error{Err: errors.New("tls: x509: certificate signed by unknown authority")}: false,
		&url.Error{Err: &net.OpError{Err: syscall.ECONNRESET}}:                            true,
		&url.Error{Err: &net.DNSError{IsNotFound: true}}:                                  false,
		&url.Error{Err: &net.DNSError{IsTimeout: true}}:                                   true,
		io.ErrUnexpectedEOF: true,
	} {
		if got := mayPass(err); got != want {
			t.Errorf("%v: got %t", err, got)
		}
	}
}
