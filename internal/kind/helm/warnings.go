package helm

import (
	"log"
	"regexp"
	"strings"

	"github.com/step-upgrade/step/internal/kube"
)

// relayWarnings takes over the process's standard logger, which only Helm's library writes to.
func (d *Driver) relayWarnings() {
	log.SetFlags(0)
	log.SetOutput(warnings{d.Notices})
}

type warnings struct{ *kube.Notices }

// quotedValue is how the library ends a warning with the value that it is about.
var quotedValue = regexp.MustCompile(`(?s)[ .]*(Ignoring non-table value)? \(.*`)

func (w warnings) Write(line []byte) (int, error) {
	if text := strings.TrimSpace(string(line)); !strings.HasPrefix(text, "INFO ") {
		for _, level := range []string{"warning: ", "Warning: ", "WARN ", "ERROR "} {
			text = strings.TrimPrefix(text, level)
		}
		w.Warnf("Helm warns: %s", quotedValue.ReplaceAllString(text, ""))
	}
	return len(line), nil
}
