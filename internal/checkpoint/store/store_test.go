package store_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
	"github.com/step-upgrade/step/test/harness"
)

// backend is a place for records, and a way to write there behind the store's back.
type backend struct {
	open      func(name steps.Component) store.Store
	overwrite func(data string)
}

func TestStores(t *testing.T) {
	server := new(harness.Server).StartFor(t)
	backends := map[string]func(t *testing.T) backend{
		"file": func(t *testing.T) backend {
			path := filepath.Join(t.TempDir(), "new", "state.json")
			return backend{
				open:      func(name steps.Component) store.Store { return store.NewFileStore(path, name) },
				overwrite: func(data string) { harness.Must(t, os.WriteFile(path, []byte(data), 0o644)) },
			}
		},
		"configmap": func(t *testing.T) backend {
			namespace := server.Namespace(t)
			return backend{
				open: func(name steps.Component) store.Store {
					return store.NewConfigMapStore(server.Client.CoreV1(), namespace, name, time.Now)
				},
				overwrite: func(data string) {
					object, err := server.Client.CoreV1().ConfigMaps(namespace).Get(t.Context(), "step-app", metav1.GetOptions{})
					harness.Must(t, err)
					object.Data["record"] = data
					_, err = server.Client.CoreV1().ConfigMaps(namespace).Update(t.Context(), object, metav1.UpdateOptions{})
					harness.Must(t, err)
				},
			}
		},
	}
	contract := map[string]func(*testing.T, backend){
		"round trip":     roundTrip,
		"stale write":    staleWrite,
		"one winner":     oneWinner,
		"unreadable":     unreadable,
		"peers":          peers,
		"largest record": largestRecord,
	}
	for kind, newBackend := range backends {
		for name, test := range contract {
			t.Run(kind+"/"+name, func(t *testing.T) { test(t, newBackend(t)) })
		}
	}
}

func target(t testing.TB, text string) version.Target {
	t.Helper()
	v, err := version.Parse(text)
	harness.Must(t, err)
	return version.Target{Version: v}
}

func at(t testing.TB, name steps.Component, applied string) *checkpoint.Record {
	r := checkpoint.New(name)
	r.Baseline(&checkpoint.Applied{Target: target(t, applied)}, "für <alle> \"Fälle\"", checkpoint.Stamp{
		By: checkpoint.Actor{User: "u@h"},
		At: time.Unix(1, 0).UTC(),
	})
	return r
}

func save(t *testing.T, kept store.Store, r *checkpoint.Record, at store.Revision) store.Revision {
	t.Helper()
	revision, err := kept.Save(t.Context(), r, at)
	harness.Must(t, err)
	return revision
}

func load(t *testing.T, kept store.Store) store.Snapshot {
	t.Helper()
	snapshot, err := kept.Load(t.Context())
	harness.Must(t, err)
	return snapshot
}

func same(t testing.TB, got, want *checkpoint.Record) {
	t.Helper()
	versions := cmp.Comparer(func(a, b version.Version) bool { return a == b })
	ranges := cmp.Comparer(func(a, b version.Range) bool { return a.String() == b.String() })
	if diff := cmp.Diff(want, got, versions, ranges); diff != "" {
		t.Fatal(diff)
	}
}

func roundTrip(t *testing.T, b backend) {
	empty := load(t, b.open("app"))
	harness.Equal(t, "phase", empty.Record.Phase(), checkpoint.Unknown)
	revision := save(t, b.open("app"), at(t, "app", "v1.0"), empty.Revision)
	read := load(t, b.open("app"))
	harness.Equal(t, "revision", read.Revision, revision)
	same(t, read.Record, at(t, "app", "v1.0"))
}

func staleWrite(t *testing.T, b backend) {
	kept := b.open("app")
	first := save(t, kept, at(t, "app", "v1.0"), "")
	save(t, b.open("app"), at(t, "app", "v1.1"), first)
	for _, stale := range []store.Revision{"", first} {
		if _, err := kept.Save(t.Context(), at(t, "app", "v9.9"), stale); !errors.Is(err, store.ErrConflict) {
			t.Fatalf("a write at %q gave %v, want a conflict", stale, err)
		}
	}
	same(t, load(t, kept).Record, at(t, "app", "v1.1"))
}

func oneWinner(t *testing.T, b backend) {
	first := save(t, b.open("app"), at(t, "app", "v1.0"), "")
	var winners atomic.Int32
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			if _, err := b.open("app").Save(t.Context(), at(t, "app", "v1.1"), first); err == nil {
				winners.Add(1)
			}
		})
	}
	group.Wait()
	harness.Equal(t, "winners", winners.Load(), 1)
}

func unreadable(t *testing.T, b backend) {
	kept := b.open("app")
	save(t, kept, at(t, "app", "v1.0"), "")
	for _, data := range []string{
		"",
		"null",
		"{}",
		`{"format":1,"name":"app"}`,
		`{"format":1,"name":"app","applied":{"version":"x"}}`,
		`{"format":1`,
	} {
		b.overwrite(data)
		snapshot, err := kept.Load(t.Context())
		if _, corrupt := errors.AsType[*checkpoint.CorruptError](err); !corrupt {
			t.Fatalf("%q gave %v, want it to be corrupt", data, err)
		}
		save(t, kept, at(t, "app", "v1.0"), snapshot.Revision)
		same(t, load(t, kept).Record, at(t, "app", "v1.0"))
	}
	b.overwrite(`{"format":2,"name":{"of":"another shape"}}`)
	if _, err := kept.Load(t.Context()); errors.As(err, new(*checkpoint.CorruptError)) || !errors.As(err, new(*checkpoint.TooNewError)) {
		t.Fatalf("format 2 gave %v", err)
	}
}

func peers(t *testing.T, b backend) {
	revision := save(t, b.open("web"), at(t, "web", "v2.0"), "")
	save(t, b.open("app"), at(t, "app", "v1.0"), "")
	save(t, b.open("web"), at(t, "web", "v2.1"), revision)
	listed, err := b.open("other").List(t.Context())
	harness.Must(t, err)
	harness.Equal(t, "records", len(listed), 2)
	same(t, listed[0].Record, at(t, "app", "v1.0"))
	same(t, listed[1].Record, at(t, "web", "v2.1"))
}

// largestRecord is part of the store contract: 1,000 steps with the longest names, in both
// the applied release and the open upgrade, full outputs, and 5,000 failed attempts.
func largestRecord(t *testing.T, b backend) {
	stamp := checkpoint.Stamp{By: checkpoint.Actor{Workflow: "https://github.example/" + strings.Repeat("x", 150)}, At: time.Unix(1, 0).UTC()}
	r := at(t, "app", "v1.0")
	r.Upgrade = &checkpoint.Upgrade{ID: "u", To: target(t, "v1.1")}
	for i := range steps.MaxSteps {
		id := steps.ID(fmt.Sprintf("migrate/%d-%s.sh", i, strings.Repeat("n", 245)))
		r.Applied.Steps = append(r.Applied.Steps, checkpoint.AppliedStep{
			ID:     id,
			Digest: "0123456789abcdef",
			Kind:   steps.Manifest,
			Why:    checkpoint.Baselined,
		})
		r.Upgrade.Put(checkpoint.Step{ID: id, State: checkpoint.Pending, Digest: "0123456789abcdef", Kind: steps.Manifest})
	}
	for i, s := range r.Upgrade.Steps {
		for range 5 {
			r.Begin(s.ID, stamp)
			r.End(s.ID, checkpoint.Outcome{State: checkpoint.Failed, Exit: 1, Detail: strings.Repeat("e", 5000)}, stamp)
			r.History[len(r.History)-1].Reason = strings.Repeat(`"`, checkpoint.MaxReason)
		}
		r.Begin(s.ID, stamp)
		outputs := checkpoint.Outputs{fmt.Sprintf("K%d", i): strings.Repeat(`"`, 59)}
		harness.Must(t, r.Upgrade.CheckRoom(s.ID, outputs))
		r.End(s.ID, checkpoint.Outcome{State: checkpoint.Done, Took: time.Hour, Outputs: outputs}, stamp)
	}
	data, err := checkpoint.Encode(r)
	harness.Must(t, err)
	if len(data) >= 1<<20 {
		t.Fatalf("the record has %d bytes", len(data))
	}

	save(t, b.open("app"), r, "")
	read := load(t, b.open("app")).Record
	harness.Equal(t, "events kept and trimmed", len(read.History)+read.Trimmed, 5001)
	harness.Equal(t, "the newest event", read.History[len(read.History)-1].Details(), r.History[len(r.History)-1].Details())
	read.History = r.History
	read.Trimmed = r.Trimmed
	same(t, read, r)
}

// The files in testdata/format1 are records as released. They are never edited: every later version has to open them whole.

func TestAKeptLogIsForItsOwnerAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state.json")
	log := path + ".app.log"
	harness.Must(t, os.WriteFile(log, nil, 0o600))
	harness.Must(t, os.Chmod(log, 0o644))
	harness.Must(t, store.NewFileStore(path, "app").KeepLog(t.Context(), "apply/1.sh", []byte("the last line")))
	info, err := os.Stat(log)
	harness.Must(t, err)
	harness.Equal(t, "the mode", info.Mode().Perm(), 0o600)
}
