package progress

import (
	"time"

	"github.com/step-upgrade/step/internal/steps"
)

// This file has the events of "step test".

// Fetching is a download of kube-apiserver and etcd.
type Fetching struct{ From, Into string }

func (e Fetching) line() line {
	return info("fetching", "kube-apiserver and etcd are not on PATH; fetching them by the index %s, into %s", e.From, e.Into)
}

// Testing is a part of a test that begins, other than a trial.
type Testing struct{ What string }

func (e Testing) line() line { return info("testing", "%s", e.What) }

// Trial is one that begins.
type Trial struct {
	Step          steps.ID
	Number, Total int
	What          string
}

func (e Trial) line() line {
	return info("trial", "[trial %d/%d] %s: %s", e.Number, e.Total, e.Step, e.What).of(e.Step)
}

// StillTesting is a run within a test that takes long.
type StillTesting struct {
	For      time.Duration
	LastLine string
}

func (e StillTesting) line() line {
	return info("running", "still running, for %s; its last line: %s", e.For.Round(time.Second), e.LastLine)
}
