// Package checkpoint holds a component's record and its transitions.
package checkpoint

import (
	"cmp"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/step-upgrade/step/internal/image"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// Phase is where a component stands.
type Phase string

// The phases.
const (
	Unknown   Phase = "unknown"
	Current   Phase = "current"
	Preparing Phase = "preparing"
	Prepared  Phase = "prepared"
	Partial   Phase = "partial"
)

// State is where a step stands.
type State string

// The states of a step.
const (
	Pending     State = "pending"
	Running     State = "running"
	Done        State = "done"
	Failed      State = "failed"
	Interrupted State = "interrupted"
	Skipped     State = "skipped"
)

// States lists the states in the order in which summaries count them.
func States() []State { return []State{Done, Skipped, Running, Failed, Interrupted, Pending} }

// Settled reports whether nothing remains to do for a step.
func (s State) Settled() bool { return s == Done || s == Skipped }

// Stopped reports whether a step began and did not succeed.
func (s State) Stopped() bool { return s == Failed || s == Interrupted }

// Why says how a step came to be settled.
type Why string

// The ways in which a step is settled.
const (
	Ran       Why = "ran"
	Baselined Why = "baselined" // it was in the release's folder when a person recorded the version
	Condition Why = "condition" // a rule left it out, such as its "from" range
	Waived    Why = "waived"    // a person recorded it as done or skipped
	Vanished  Why = "vanished"  // it left the tree before it had succeeded
)

// Extra holds the fields of a JSON object that a later version of step wrote and this one does
// not know. They are written back for as long as that object is kept.
type Extra = *jsontext.Value

// Record is all that the cluster knows of one component. Its JSON form is stored data:
// a field may be added, but never renamed or given another meaning within one format.
// Other packages only read it. They change it through the transitions of this package.
type Record struct {
	Format      int             `json:"format"`
	Needs       []Feature       `json:"needs,omitempty"`
	Name        steps.Component `json:"name"`
	ClusterName string          `json:"clusterName,omitempty"`
	// ValuesFor is the cluster's name that last chose a file of values.
	ValuesFor string `json:"valuesFor,omitempty"`
	// Registry is where the next upgrade moves images to, unless it is told otherwise.
	Registry Registry `json:"registry,omitzero"`
	Applied  *Applied `json:"applied,omitempty"`
	Upgrade  *Upgrade `json:"upgrade,omitempty"` // the open one
	Last     *Upgrade `json:"last,omitempty"`    // the latest closed one, while none is open
	Lock     *Lock    `json:"lock,omitempty"`
	// Released holds the latest locks that their own holders gave up. By it, a holder whose
	// last write went unanswered tells that the write landed, even after others have written.
	Released []LockID `json:"released,omitempty"`
	History  []Event  `json:"history,omitempty"`
	Trimmed  int      `json:"trimmed,omitempty"` // events dropped from the front of History
	Extra    Extra    `json:",embed"`
}

// Applied is the version that the cluster runs.
type Applied struct {
	version.Target
	At time.Time `json:"at"`
	// Since is At by the API server's clock, or zero if that is not known.
	Since time.Time   `json:"since,omitzero"`
	Terms steps.Terms `json:"terms,omitzero"`
	// Left is the version before it: empty after an installation, and nil if that is not known.
	Left *string `json:"left,omitzero"`
	// Steps are the release's steps as applied. Its migrations count as seen.
	Steps []AppliedStep `json:"steps,omitempty"`
	// StepsUnknown is set when a baseline had no folder for its release.
	StepsUnknown bool             `json:"unlisted,omitempty"`
	Superseded   []version.Target `json:"superseded,omitempty"`
	ReliesOn     []UpgradeID      `json:"reliesOn,omitempty"`
	// Given is what its upgrade had from --values. Read it with [Record.GivenValues].
	Given steps.GivenValues `json:"given,omitzero"`
	// Source is where its tree came from.
	Source Source `json:"source,omitzero"`
	// Images says where its images were moved to.
	Images *image.Relocation `json:"images,omitempty"`
	// Previous is the version before it, for a rollback. That has none of its own.
	Previous *Applied `json:"previous,omitempty"`
	// Unfinished are the migrations that its upgrade has started, and then left out.
	Unfinished []AppliedStep `json:"unfinished,omitempty"`
	// Kept are the migrations of later versions that rollbacks have left in place.
	Kept []KeptMigrations `json:"kept,omitempty"`
	// RolledBack is set if a rollback has led here.
	RolledBack *RolledBack `json:"rolledBack,omitempty"`
	Extra      Extra       `json:",embed"`
}

// AppliedStep is a step of the applied release. The first release of step stored neither Kind nor Why.
type AppliedStep struct {
	ID      steps.ID     `json:"id"`
	Digest  steps.Digest `json:"digest,omitempty"`
	Skipped bool         `json:"skipped,omitempty"`
	Kind    steps.Kind   `json:"kind,omitempty"`
	Why     Why          `json:"why,omitempty"`
	Own     steps.Digest `json:"own,omitempty"` // as in Step
	Outputs Outputs      `json:"outputs,omitempty"`
	// InPatch says whether a migration first ran in a patch or a revision of the release. Read it with [Record.CameInPatch].
	InPatch *bool `json:"inPatch,omitempty"`
	// Unprepared are the digests that it had before prepare wrote or edited it. Read them with [Record.Unprepared].
	Unprepared []steps.Digest `json:"unprepared,omitempty"`
	// These are as in Step.
	Answer  steps.Answer     `json:"rollback,omitempty"`
	Reads   map[Watched]Edit `json:"reads,omitempty"`
	Deleted []steps.Digest   `json:"deleted,omitempty"`
	Span    Span             `json:"span,omitzero"`
	Helm    HelmRevision     `json:"helm,omitzero"`
	Extra   Extra            `json:",embed"`
}

// UpgradeID tells one upgrade from every other, of any component.
type UpgradeID string

// Upgrade is one move to a target.
type Upgrade struct {
	ID       UpgradeID      `json:"id"`
	From     version.Target `json:"from,omitzero"` // zero for an installation
	To       version.Target `json:"to"`
	Terms    steps.Terms    `json:"terms,omitzero"`
	Opened   time.Time      `json:"opened"`
	Prepared *Stamp         `json:"prepared,omitempty"`
	Started  bool           `json:"started,omitempty"` // a migrate or apply step has started
	Steps    []Step         `json:"steps"`
	// Rollback is set if it leads back to the version before.
	Rollback *Rollback `json:"rollback,omitempty"`
	// Config is what prepare did to the local configuration.
	Config     map[string]Edit  `json:"config,omitempty"`
	Superseded []version.Target `json:"superseded,omitempty"`
	// Edits are what prepare was seen to do to files that the settings do not declare.
	Edits map[Watched]Edit `json:"edits,omitempty"`
	// Source is where the tree came from that listed the steps.
	Source Source `json:"source,omitzero"`
	// Images says where its images are moved to.
	Images *image.Relocation `json:"images,omitempty"`
	// OtherFiles are the digests of the release's files that belong to no step, as the last run left them.
	OtherFiles map[string]steps.Digest `json:"otherFiles,omitzero"`

	// GivenValues is set if its last run had values from outside the tree.
	GivenValues bool `json:"givenValues,omitempty"`
	// Given says how many. Read both with [Record.GivenValues].
	Given steps.GivenValues `json:"given,omitzero"`
	// LeftOut are the migrations of earlier releases that a person has left out, each with its release before its id.
	LeftOut []steps.ID `json:"leftOut,omitempty"`
	// Jobs are those that its steps may have left at work.
	Jobs []JobSource `json:"jobs,omitempty"`
	// Scaled are the workloads that the first steps of its pairs have scaled.
	Scaled []Scaled `json:"scaled,omitempty"`

	// Effects are in the order of their steps, so the last is the innermost.
	Effects []Effect `json:"effects,omitempty"`
	Pause   *Pause   `json:"pause,omitempty"` // never changed once set
	// Through is where the route ends of which this upgrade is a hop, unless it is the last.
	Through version.Target `json:"through,omitzero"`
	Limits  RouteLimits    `json:"limits,omitzero"`

	Gate     Gate        `json:"gate,omitempty"`
	Aborting bool        `json:"aborting,omitempty"`
	ReliesOn []UpgradeID `json:"reliesOn,omitempty"` // peers' upgrades that must now be finished
	Extra    Extra       `json:",embed"`
}

// RouteLimits are the flags of a route that its later hops have yet to take up, kept for the commands that are offered.
type RouteLimits struct {
	Skip      []steps.ID `json:"skip,omitempty"` // never changed once set
	Reason    string     `json:"reason,omitempty"`
	StopAfter steps.ID   `json:"stopAfter,omitempty"`
	Extra     Extra      `json:",embed"`
}

// Edit is a configuration file's digests: those that prepare changed it from, and the one it left.
// An empty digest is a missing file.
type Edit struct {
	Before []steps.Digest `json:"before,omitempty"`
	After  steps.Digest   `json:"after,omitempty"`
	Extra  Extra          `json:",embed"`
}

// Stamp says who did something, and when by their clock. It is shown, and decides nothing.
type Stamp struct {
	By Actor     `json:"by"`
	At time.Time `json:"at"`
	// Runner is the version of step that they have used.
	Runner string `json:"runner,omitempty"`
	// ServerAt is the time by the API server's clock, or zero. Only [Applied.Since] keeps it.
	ServerAt time.Time `json:"-"`
	Extra    Extra     `json:",embed"`
}

// Outputs are the key=value pairs that a step hands to later ones. A map is never changed once set.
type Outputs map[string]string

// Step is one step's checkpoint.
type Step struct {
	ID    steps.ID `json:"id"`
	State State    `json:"state"`
	// Digest is empty when a person vouched for the step, whatever its content.
	Digest   steps.Digest `json:"digest,omitempty"`
	Attempts int          `json:"attempts,omitempty"`
	Millis   int64        `json:"ms,omitempty"`
	Exit     int          `json:"exit,omitempty"`
	Detail   string       `json:"detail,omitempty"`
	Stamp    *Stamp       `json:"stamp,omitempty"` // left out once a run has finished the step
	Outputs  Outputs      `json:"outputs,omitempty"`
	Once     bool         `json:"once,omitempty"`
	ByHand   bool         `json:"byHand,omitempty"` // a person set the state, so planning does not revise it
	Asked    bool         `json:"asked,omitempty"`  // a person asked for it to run, whatever its conditions or place
	Was      State        `json:"was,omitempty"`    // the state from which it was made pending again
	Round    int          `json:"round,omitempty"`  // how often it was made pending after being done
	Log      bool         `json:"log,omitempty"`    // its last lines are in the Secret
	Kind     steps.Kind   `json:"kind,omitempty"`
	Why      Why          `json:"why,omitempty"` // read it with SettledBy
	// LogError says why its last lines were not kept, although the settings ask for that.
	LogError string `json:"logError,omitempty"`
	// Doubt says why a step that is not marked "once" waits for a person all the same. Once is set too, which every runner obeys.
	Doubt Doubt `json:"doubt,omitempty"`
	// FirstID is the id under which the record first knew a step that has been renamed.
	FirstID steps.ID `json:"firstId,omitempty"`
	// LastDigest stands in for an empty Digest, to know the step again under another name.
	LastDigest steps.Digest `json:"lastDigest,omitempty"`
	// Own is the digest without its inputs and values, for a step that has any.
	Own steps.Digest `json:"own,omitempty"`
	// Parts are the digests of those of an unfinished step's actions that are done, in order.
	Parts []steps.Digest `json:"parts,omitempty"`
	// UndoneBy and Approve are as in the tree, for the commands that have none.
	UndoneBy steps.ID  `json:"undoneBy,omitempty"`
	Approve  string    `json:"approve,omitempty"`
	Approval *Approval `json:"approval,omitempty"` // never changed once set
	// Answer and Of are as in the tree. Once a migration has started, "never" stays, whatever the tree says later.
	Answer steps.Answer `json:"rollback,omitempty"`
	Of     steps.ID     `json:"of,omitempty"`
	// Chart is the digest of a Helm step's remote chart, as it was last fetched.
	Chart steps.Digest `json:"chart,omitempty"`
	// Helm is the revision that a Helm step's last attempt made.
	Helm HelmRevision `json:"helm,omitzero"`
	// Verify is set for a verification, whose turn comes after all other steps.
	Verify bool `json:"verify,omitempty"`
	// Inherited is set for a migration that is left out, and has the outputs that it had in an earlier upgrade.
	Inherited bool `json:"inherited,omitempty"`
	Basis
	// Span is set for a step that may have changed the objects of apply/ from outside the runner, as a script or a Job may.
	Span Span `json:"span,omitzero"`
	// Deleted identifies the objects of manifests and charts that its selectors have chosen for a Delete.
	Deleted []steps.Digest `json:"deleted,omitempty"`
	// Accepted identifies the changes to its objects that a person has accepted.
	Accepted []steps.Digest `json:"accepted,omitempty"`
	Extra    Extra          `json:",embed"`
}

// HelmRevision is one revision of a Helm release.
type HelmRevision struct {
	Namespace string `json:"namespace"`
	Release   string `json:"release"`
	Revision  int    `json:"revision"`
}

func (r HelmRevision) String() string {
	return fmt.Sprintf("Helm release %s/%s, revision %d", r.Namespace, r.Release, r.Revision)
}

// Doubt is a reason to think that a step has done its work, though it is not on record as done.
type Doubt string

// The doubts.
const (
	BadOutputs     Doubt = "bad-outputs"     // it succeeded, but its outputs could not be kept
	RecordReplaced Doubt = "record-replaced" // it had run when the record was deleted or rolled back
)

// KnownDigest is the content that the step had when it was last in the tree.
func (s *Step) KnownDigest() steps.Digest { return cmp.Or(s.Digest, s.LastDigest) }

// OriginalID is an id that stays the same when the step is renamed.
func (s *Step) OriginalID() steps.ID { return cmp.Or(s.FirstID, s.ID) }

// SettledBy says why the step is settled, or is empty if it is not. The first release of step
// does not store that, and drops it when it writes, so it is then worked out from the other fields.
func (s *Step) SettledBy() Why {
	switch {
	case !s.State.Settled():
		return ""
	case s.Why != "":
		return s.Why
	case s.ByHand:
		return Waived
	case s.State == Done:
		return Ran
	case s.Detail == vanishedDetail:
		return Vanished
	}
	return Condition
}

// NeedsResolve reports whether the step stopped and may not run again until a person has looked.
func (s *Step) NeedsResolve() bool { return s.Once && s.State.Stopped() }

// New is the record of a component of which nothing is known.
func New(name steps.Component) *Record { return &Record{Format: plainFormat, Name: name} }
