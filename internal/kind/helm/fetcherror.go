package helm

import (
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"runtime"
	"syscall"

	"helm.sh/helm/v4/pkg/cli"
	"helm.sh/helm/v4/pkg/registry"
)

// This file reads the errors of fetching a chart. Helm gives an HTTP status only as text.

var (
	busyStatus = regexp.MustCompile(`( : |status code )(408|429|500|502|503|504)\b`)
	turnedAway = regexp.MustCompile(`(?i)\b40[13]\b|unauthorized|credential`)
	unknownCA  = regexp.MustCompile(`x509: .*(unknown authority|not trusted)`)
)

// mayPass reports an error that the next try may not have.
func mayPass(err error) bool {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return lookup.IsTemporary || lookup.IsTimeout
	}
	if network, ok := errors.AsType[net.Error](err); ok && network.Timeout() {
		return true
	}
	for _, broken := range []error{io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.ECONNREFUSED} {
		if errors.Is(err, broken) {
			return true
		}
	}
	return busyStatus.MatchString(err.Error())
}

// withRemedy adds the way on, where the error shows one.
func (at address) withRemedy(err error, settings *cli.EnvSettings) error {
	switch text := err.Error(); {
	case unknownCA.MatchString(text) && runtime.GOOS == "darwin":
		return fmt.Errorf("%w; to trust a private CA, add its certificate to the keychain", err)
	case unknownCA.MatchString(text):
		return fmt.Errorf("%w; to trust a private CA, set SSL_CERT_FILE to the file of its certificate", err)
	case !turnedAway.MatchString(text):
		return err
	case registry.IsOCI(at.chart):
		return fmt.Errorf("%w; log in with helm registry login, which writes %s", err, settings.RegistryConfig)
	}
	return fmt.Errorf("%w; give the password to helm repo add, which writes %s", err, settings.RepositoryConfig)
}
