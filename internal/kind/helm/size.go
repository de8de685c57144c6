package helm

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"

	release "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
)

// maxStored leaves room for what a revision gains as it runs: the times of its hooks, and the reason for a failure.
const maxStored = corev1.MaxSecretSize - 1<<10

// checkFits measures a revision as Helm stores it: JSON, compressed, in base64.
func checkFits(r *release.Release) error {
	text, err := json.Marshal(r)
	if err != nil || base64.StdEncoding.EncodedLen(len(text)) <= maxStored {
		return err
	}
	// Helm compresses as well as it can. A quick try shows that most revisions have room to spare.
	size, err := storedSize(text, gzip.BestSpeed)
	if err == nil && size > maxStored*9/10 {
		size, err = storedSize(text, gzip.BestCompression)
	}
	if err != nil {
		return err
	}
	if size > maxStored {
		return fmt.Errorf("its revision would take %d KiB, and the Secret that stores it has a limit of 1 MiB. "+
			"A revision holds all of the chart's files, so name those that it does not need in .helmignore", size>>10)
	}
	return nil
}

func storedSize(text []byte, level int) (int, error) {
	var packed bytes.Buffer
	w, err := gzip.NewWriterLevel(&packed, level)
	if err != nil {
		return 0, err
	}
	_, err = w.Write(text)
	err = errors.Join(err, w.Close())
	return base64.StdEncoding.EncodedLen(packed.Len()), err
}
