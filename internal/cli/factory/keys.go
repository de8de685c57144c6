package factory

import (
	"errors"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/step-upgrade/step/internal/oci/cosign"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps/document"
)

// This file reads the keys that sign and check packages.

const (
	maxKeySize = 1 << 20
	// longestQuotedPath is shorter than any key: 32 bytes are 43 characters in base64.
	longestQuotedPath = 40
)

// ReadKey takes a file, env://NAME or a key's own text, as the value of a flag.
func (f *Factory) ReadKey(flag, given string) ([]byte, error) {
	var source io.Reader
	name, inVariable := strings.CutPrefix(given, "env://")
	switch {
	case inVariable && f.Env.Get(name) == "":
		return nil, plan.Usagef("%s: the variable %s is not set", flag, name)
	case inVariable:
		source = strings.NewReader(f.Env.Get(name))
	case strings.Contains(given, "-----") || strings.Contains(strings.TrimSpace(given), "\n"):
		source = strings.NewReader(given)
	case strings.Contains(given, "://"):
		return nil, plan.Usagef("%s takes a file, env://NAME or the key itself; for a key in a KMS, cosign can sign, and print the public key", flag)
	default:
		file, err := os.Open(given)
		if err != nil && len(given) > longestQuotedPath {
			return nil, plan.Usagef("%s: %v. The value is not shown, as it may be a key; give a file, env://NAME or the key as PEM", flag, errors.Unwrap(err))
		}
		if err != nil {
			return nil, plan.Usagef("%s: %v", flag, err)
		}
		defer file.Close()
		source = file
	}
	text, err := io.ReadAll(document.NewReader(io.LimitReader(source, maxKeySize)))
	if err != nil {
		return nil, plan.Usagef("%s: %v", flag, err)
	}
	return indent.ReplaceAll(text, nil), nil
}

// indent is what a key gets when it is pasted into YAML or a mail.
var indent = regexp.MustCompile(`(?m)^[ \t]+`)

func (f *Factory) readKeys() (*cosign.PublicKeys, error) {
	if f.Flags.Key == "" {
		return nil, nil
	}
	text, err := f.ReadKey("--key", f.Flags.Key)
	if err != nil {
		return nil, err
	}
	keys, err := cosign.ParsePublicKeys(text)
	if err != nil {
		return nil, plan.Usagef("--key %v", err)
	}
	return keys, nil
}
