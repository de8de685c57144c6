package oci

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"
)

// DamagedError is content that is not as its digest, or the format, says.
type DamagedError struct{ Text string }

func (e *DamagedError) Error() string { return e.Text }

// Damagedf makes a [DamagedError].
func Damagedf(format string, args ...any) error { return &DamagedError{fmt.Sprintf(format, args...)} }

// Error is a failure to get or to put something.
type Error struct {
	// What is a reference or a file.
	What  string
	Cause error
}

// Explain makes an [Error], unless err is nil or is one already.
func Explain(what string, err error) error {
	if err == nil || errors.As(err, new(*Error)) {
		return err
	}
	return &Error{What: what, Cause: err}
}

func (e *Error) Unwrap() error { return e.Cause }

func (e *Error) Error() string { return e.What + ": " + e.Why() }

// Why has no URL, as one that a registry redirects to may carry a token.
func (e *Error) Why() string {
	const logIn = "; log in with docker login or helm registry login"
	if damaged, ok := errors.AsType[*DamagedError](e.Cause); ok {
		return damaged.Text
	}
	if login, ok := errors.AsType[loginError](e.Cause); ok {
		return string(login)
	}
	if answer, ok := errors.AsType[*errcode.ErrorResponse](e.Cause); ok {
		text := fmt.Sprintf("%s answered %d %s", answer.URL.Host, answer.StatusCode, http.StatusText(answer.StatusCode))
		if len(answer.Errors) > 0 {
			text += fmt.Sprintf(" (%.200s)", answer.Errors[0].Message)
		}
		if answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusForbidden {
			text += logIn
		}
		return text
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](e.Cause); ok {
		return fmt.Sprintf("%v; to trust a private CA, name its file in SSL_CERT_FILE", untrusted.Err)
	}
	switch {
	case IsAbsent(e.Cause):
		return "the registry does not have it"
	case errors.Is(e.Cause, auth.ErrBasicCredentialNotFound):
		return "the registry asks for a login" + logIn
	case errors.Is(e.Cause, http.ErrSchemeMismatch):
		return "the registry has no TLS; to allow that, give --plain-http"
	case errors.Is(e.Cause, context.DeadlineExceeded):
		return "the registry did not answer in time"
	}
	if request, ok := errors.AsType[*url.Error](e.Cause); ok {
		return request.Err.Error()
	}
	return e.Cause.Error()
}

// IsAbsent reports that a registry has answered, and does not have what was asked for.
func IsAbsent(err error) bool { return errors.Is(err, errdef.ErrNotFound) }

// IsUnreachable reports that no registry has answered.
func IsUnreachable(err error) bool {
	return errors.As(err, new(*url.Error)) && !errors.Is(err, http.ErrSchemeMismatch) && !errors.As(err, new(*tls.CertificateVerificationError))
}

func neverConnected(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && (failure.Op == "dial" || failure.Op == "proxyconnect")
}

// mayPass reports a failure in the middle of a blob, after which sending it again may help.
func mayPass(err error) bool {
	if answer, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		return answer.Method == http.MethodPut && (answer.StatusCode == http.StatusTooManyRequests || answer.StatusCode >= http.StatusInternalServerError)
	}
	if request, ok := errors.AsType[*url.Error](err); ok && request.Op == "Put" {
		return !errors.As(err, new(*DamagedError))
	}
	return errors.Is(err, io.ErrUnexpectedEOF) || errors.As(err, new(*net.OpError))
}
