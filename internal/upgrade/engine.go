// Package upgrade is the engine. It reads what a decision needs, has package plan make it, takes
// the lock, carries the plan's operations out, and saves checkpoints.
package upgrade

import (
	"context"
	"time"

	"github.com/opencontainers/go-digest"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/checkout"
	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/checkpoint/lock"
	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/image"
	"github.com/step-upgrade/step/internal/inventory"
	"github.com/step-upgrade/step/internal/kind"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube/cluster"
	"github.com/step-upgrade/step/internal/oci"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/process"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/support"
	"github.com/step-upgrade/step/internal/version"
)

// Config is one component on one cluster, and who acts on it.
type Config struct {
	// Reading is told when the tree is read without the lock. It may be nil.
	Reading  *process.Reading
	Settings *steps.Settings
	Tree     *steps.Tree // nil for a command that was given none
	// Store and Logs are nil for a command that only checks the tree.
	Store       store.Store
	Logs        store.LogStore
	Cluster     *cluster.Cluster // nil with a state file alone
	ClusterName string
	Assumed     driver.Assumed
	// Registry is the flag of that name. Without Registries, no registry is asked.
	Registry   image.Registry
	Registries *oci.Client
	// OpenPackage opens the package of --previous. recorded is the digest that the record has for it, if any.
	OpenPackage func(ctx context.Context, source string, recorded digest.Digest) (*steps.Packed, error)
	Keep        driver.Keeper
	// StateFile is the store's path, if it is a file. Prepare is never taken to have edited it.
	StateFile string

	// Version is that of step, for the history.
	Version  string
	Actor    checkpoint.Actor
	Host     driver.Host
	Progress progress.Sink
	// TTL is how long the lock outlives a silent runner.
	TTL time.Duration
	// Wait is how long to wait for the lock and for holds, in all.
	Wait time.Duration
	// Grace is how long a step has to stop after a signal.
	Grace time.Duration

	// PassHolds has a run go past approvals, windows and other components, and Witness, if set, is called before each attempt
	// and again, with its result, before its checkpoint. Both are for "step test".
	PassHolds bool
	Witness   func(a driver.Attempt, result *driver.Result)

	// Drivers replaces the real drivers, for tests that inject faults.
	Drivers Drivers
}

// Drivers does the work that a plan names. [kind.Set] describes the methods.
type Drivers interface {
	Check(w driver.Work) error
	Lint(release *steps.Release) []string
	LintSettings() []string
	Preflight(ctx context.Context, list []driver.Attempt) ([]steps.Finding, error)
	FetchChart(ctx context.Context, a driver.Attempt) (steps.Digest, error)
	Bind(lease *lock.Lease, w driver.Work) error
	Run(ctx context.Context, a driver.Attempt) driver.Result
	Preview(ctx context.Context, a driver.Attempt) ([]change.Change, error)
	Render(ctx context.Context, release *steps.Release, step steps.Step, facts steps.Facts, showSecrets bool) ([]*unstructured.Unstructured, error)
	Images(ctx context.Context, release *steps.Release, facts steps.Facts) (list image.List, warnings []string, err error)
	CleanUp(ctx context.Context, a driver.Attempt, list []steps.Step) ([]change.Change, error)
	Inspect(ctx context.Context, list []driver.Attempt, ready *time.Duration) ([]steps.Difference, error)
	InspectListed(ctx context.Context, release *steps.Release, ids []steps.ID) ([]steps.Difference, error)
	FindElsewhere(ctx context.Context, list []driver.Attempt, namesakes map[string]*checkpoint.Record) (*kind.Elsewhere, error)
	Jobs(a driver.Attempt) []checkpoint.JobSource
	AwaitJobs(ctx context.Context, u *checkpoint.Upgrade, sources []checkpoint.JobSource) error
	WorkingJobs(ctx context.Context, u *checkpoint.Upgrade) ([]string, error)
	UpdateInventory(ctx context.Context, moment inventory.Moment, in inventory.Input) error
	Dropped(ctx context.Context, in inventory.Input) ([]*inventory.Drop, error)
	Diagnose(ctx context.Context, report *support.Report, record *checkpoint.Record, releases []driver.Attempt, whyUnmasked error) error
	Close()
}

// Engine runs commands for one component.
type Engine struct {
	Config
	locker *lock.Locker
	// presence lets the next runner on this machine see at once that this one is dead. It is made with the first lock.
	presence     *process.Presence
	wantPresence bool
	lockLeft     bool // the record may still name this runner as the lock's holder

	// renamesCluster is set for a baseline that may correct the recorded name.
	renamesCluster bool

	ownDrivers, checkedAhead, checkedInstall, identified bool
	// routeChecked is set after the first hop of a route, which has planned and checked the later ones.
	routeChecked bool
	// worked is how long it has held the lock, which does not count as waiting.
	worked time.Duration

	salter     *steps.Salter
	seen       *checkoutCache
	warned     map[string]bool
	checked    map[checkedStep]bool
	imageCache imageCache
	// previous has the trees that --previous has named.
	previous       map[string]*checkout.Previous
	previousValues []steps.ValuesFile
}

// New assembles an engine. It starts nothing and sends nothing. Close it when done.
func New(c Config) *Engine {
	e := &Engine{Config: c, wantPresence: c.Drivers == nil, warned: map[string]bool{}, checked: map[checkedStep]bool{}}
	e.salter = steps.NewSalter()
	e.imageCache = imageCache{lists: map[*steps.Release]image.List{}, answers: map[image.Ref]registryAnswer{}}
	e.previous = map[string]*checkout.Previous{}
	e.locker = &lock.Locker{
		Store:    c.Store,
		Self:     c.Actor,
		TTL:      c.TTL,
		Progress: c.Progress,
		Version:  c.Version,
		Gone:     func(p checkpoint.Presence) bool { return process.Gone(p.BootID, p.File) },
	}
	if c.Cluster != nil {
		e.locker.ServerNow = c.Cluster.NoLaterThan
	}
	e.ownDrivers = e.Drivers == nil
	if e.ownDrivers {
		e.makeDrivers()
	}
	return e
}

func (e *Engine) makeDrivers() {
	var record types.NamespacedName
	if configMaps, inCluster := e.Store.(*store.ConfigMapStore); inCluster {
		record = configMaps.Object()
	}
	e.Drivers = kind.New(driver.Options{
		Host:      e.Host,
		Settings:  e.Settings,
		Cluster:   e.Cluster,
		Assumed:   e.Assumed,
		Keep:      e.Keep,
		Record:    record,
		StateFile: e.StateFile,
		Grace:     e.Grace,
		Presence:  func() *process.Presence { return e.presence },
	}, e.Progress, e.Logs)
}

// showPresence makes the presence file. Without one, a rerun after a crash waits out the TTL, which is slower but as safe.
func (e *Engine) showPresence() {
	if e.wantPresence {
		e.wantPresence = false
		e.presence, _ = process.NewPresence()
		if e.presence != nil {
			e.locker.Presence = checkpoint.Presence{BootID: e.presence.BootID, File: e.presence.Path()}
		}
	}
}

// identify adds the API's user to all that this runner signs. It comes before the first write, and asks once.
func (e *Engine) identify(ctx context.Context) {
	if e.Cluster != nil && !e.identified {
		e.identified = true
		e.locker.Self.Account = checkpoint.Brief(e.Cluster.Account(ctx))
	}
}

// warn shows each of a plan's warnings, unless an earlier plan of this command had it.
func (e *Engine) warn(p *plan.Plan) {
	for _, warning := range p.Warnings {
		e.warnOnce(warning)
	}
}

func (e *Engine) warnOnce(warning string) {
	if !e.warned[warning] {
		e.warned[warning] = true
		e.Progress.Emit(progress.Warning{Text: warning})
	}
}

// Close ends the processes and removes the files that the engine made.
func (e *Engine) Close() {
	e.Drivers.Close()
	for _, tree := range e.previous {
		tree.Remove()
	}
	if e.presence != nil && !e.lockLeft {
		e.presence.Remove()
	}
}

// Summary is what a command did, whether or not it succeeded.
type Summary struct {
	Record *checkpoint.Record // as last known to be stored; nil if it was never read
	Plan   *plan.Plan
	Ran    []steps.ID
	Wrote  bool
	// Undone are the steps that were in effect, and were undone before the turn of their undo.
	Undone []steps.ID
	// Passed are the targets that a route has applied on its way.
	Passed []version.Target
	// Offers are the ways forward if the command failed after it had taken the lock.
	Offers []plan.Offer
	// Changes and Renewals are what a sync did, and what it will replace by age.
	Changes  []string
	Renewals []driver.Renewal
	// Findings are what a verification has found untrue.
	Findings []steps.Difference
}
