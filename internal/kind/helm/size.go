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
	var packed bytes.Buffer
	w, err := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	if err != nil {
		return err
	}
	_, err = w.Write(text)
	if err := errors.Join(err, w.Close()); err != nil {
		return err
	}
	if size := base64.StdEncoding.EncodedLen(packed.Len()); size > maxStored {
		return fmt.Errorf("its revision would take %d KiB, and the Secret that stores it has a limit of 1 MiB. "+
			"A revision holds all of the chart's files, so name those that it does not need in .helmignore", size>>10)
	}
	return nil
}
