package plan

// Mode is how a run relates to the record that it finds.
type Mode string

// The modes.
const (
	// AlreadyApplied: the target is the applied version, so there is nothing to do.
	AlreadyApplied Mode = "already applied"
	// Start: the run opens a new upgrade.
	Start Mode = "start"
	// Resume: the run goes on with the open upgrade, and keeps what prepare has done.
	Resume Mode = "resume"
	// PrepareAgain: prepare starts over, because it stopped, has changed, or was asked for again.
	PrepareAgain Mode = "prepare again"
	// Replay: prepare is complete, and runs again only to bring its edits to this workspace.
	Replay Mode = "replay"
	// Move: the target moves to a patch or a revision, so apply runs again.
	Move Mode = "move"
	// MoveAndPrepare: as Move, and prepare starts over too.
	MoveAndPrepare Mode = "move and prepare"
	// Continue: this very run has just prepared, and goes on with the release as prepare has left it.
	Continue Mode = "continue"
	// RollBack: the run opens or resumes a rollback.
	RollBack Mode = "roll back"
	// Sync: the applied release's manifests are applied again, and no upgrade is opened.
	Sync Mode = "sync"
)

// preparesFromTheStart reports whether prepare runs from its first step.
func (m Mode) preparesFromTheStart() bool {
	return m == Start || m == PrepareAgain || m == Replay || m == MoveAndPrepare
}

func (m Mode) movesTarget() bool { return m == Move || m == MoveAndPrepare }
