package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/image"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// This file decides where a run's images come from.

// OtherImages and LacksImages are causes of refusals.
const (
	OtherImages Cause = "other-images"
	LacksImages Cause = "lacks-images"
)

// Images is what a command is told about them.
type Images struct {
	// Flag and Setting are the registries of --registry and of the settings. Either may be empty.
	Flag, Setting image.Registry
	// Packed has the digests that the package gives, if there is one.
	Packed image.Pins
	// NamesRegistry reports a step of a release that is handed the registry's name, and does with it what no list of images shows.
	NamesRegistry func(*steps.Release, steps.Step) bool
}

// Registry is the one to use. asked is false if only the record says so.
func (i Images) Registry(r *checkpoint.Record) (chosen checkpoint.Registry, asked bool) {
	chosen = r.Registry
	switch {
	case i.Flag != "":
		chosen.Name = i.Flag
		chosen.Given = true
	case i.Setting != "" && !r.Registry.Given:
		chosen.Name = i.Setting
	default:
		return chosen, false
	}
	if chosen.Name == image.NoRegistry {
		chosen.Name = ""
	}
	return chosen, true
}

// CheckApplied refuses to take the applied version for what a command asks for, if its images differ. The release may be nil.
func (i Images) CheckApplied(r *checkpoint.Record, release *steps.Release) error {
	applied := r.Applied
	if release == nil {
		return nil
	}
	var evidence []Fact
	if chosen, asked := i.Registry(r); asked && chosen.Name != applied.Images.To() {
		evidence = otherRegistry(applied.Images.To(), chosen.Name)
	}
	for _, ref := range slices.Sorted(maps.Keys(i.Packed)) {
		if had := applied.Images.Pin(ref); had != "" && i.Packed[ref] != "" && had != i.Packed[ref] {
			evidence = append(evidence, otherDigest(ref, had, i.Packed[ref]))
		}
	}
	if evidence == nil {
		return nil
	}
	return &Refusal{
		Cause:    OtherImages,
		Headline: fmt.Sprintf("%s is applied, but with other images", applied),
		Evidence: evidence,
		Offers:   []Offer{Advise("To roll these out, as a new revision", Request{Verb: Upgrade, To: newRevision(applied, release)})},
	}
}

func otherRegistry(had, asked image.Registry) []Fact {
	return []Fact{{Label: "registry", Text: fmt.Sprintf("was %s, and is now %s", cmp.Or(had, image.NoRegistry), cmp.Or(asked, image.NoRegistry))}}
}

func otherDigest(ref image.Ref, had, now digest.Digest) Fact {
	return Fact{Label: "image", Text: fmt.Sprintf("%s was %.19s, and is now %.19s", ref, cmp.Or(had, "not pinned"), now)}
}

// MovesImages reports whether [Plan.Relocate] needs the list of the release's images.
func (p *Plan) MovesImages(r *checkpoint.Record, i Images) bool {
	chosen, _ := i.Registry(r)
	return chosen.Name != "" || p.Upgrade.Images != nil || (p.Upgrade.RollsBack() && p.Upgrade.Rollback.Earlier.Images != nil)
}

// Relocate decides where the upgrade's images go. An image gets the package's digest, else the one that it has had so far, else the one that find gives.
func (p *Plan) Relocate(r *checkpoint.Record, i Images, list image.List, find func(image.Ref) digest.Digest) error {
	p.Registry, _ = i.Registry(r)
	p.Images = list
	if p.Upgrade.RollsBack() {
		p.relocateBack()
		return nil
	}
	old := p.Upgrade.Images
	now := p.Registry.Relocation()
	var evidence []Fact
	var changed []steps.ID
	if old.To() != now.To() {
		evidence = otherRegistry(old.To(), now.To())
		changed = p.stepsWith(list.Refs()...)
		for _, step := range p.Steps(Keep) {
			if i.NamesRegistry(p.Release, step) {
				changed = append(changed, step.ID)
			}
		}
	}
	if now != nil {
		now.Pins = image.Pins{}
		if old.To() == now.To() {
			maps.Copy(now.Pins, old.Pins)
			now.Round = old.Round
			now.Extra = old.Extra
		}
		for _, ref := range list.Refs() {
			had, known := now.Pins[ref]
			now.Pins[ref] = cmp.Or(i.Packed[ref], had, ref.Digest())
			if now.Pins[ref] == "" && (!known || !p.Upgrade.Started) {
				now.Pins[ref] = find(ref)
			}
			if known && had != now.Pins[ref] {
				evidence = append(evidence, otherDigest(ref, had, now.Pins[ref]))
				changed = append(changed, p.stepsWith(ref)...)
			}
		}
		if old != nil && evidence != nil {
			now.Round = old.Round + 1
		}
	}
	p.Upgrade.NoteImages(now)
	return p.checkDoneWith(r, changed, evidence)
}

// relocateBack gives the earlier version the images that it was applied with. Those of a baseline are not known, and go to the present registry.
func (p *Plan) relocateBack() {
	earlier := p.Upgrade.Rollback.Earlier
	images := earlier.Images
	if images == nil && earlier.Left == nil {
		images = p.Registry.Relocation()
	}
	if images.To() != p.Registry.Name {
		p.Warnings = append(p.Warnings, fmt.Sprintf("%s goes back to the registry that it was applied with, which is %s; the next upgrade uses %s",
			earlier, cmp.Or(images.To(), image.NoRegistry), cmp.Or(p.Registry.Name, image.NoRegistry)))
	}
	p.Upgrade.NoteImages(images)
}

func (p *Plan) stepsWith(refs ...image.Ref) (ids []steps.ID) {
	for _, ref := range refs {
		for _, place := range p.Images[ref] {
			ids = append(ids, steps.ID(place.Step))
		}
	}
	return ids
}

// checkDoneWith refuses to go on if apply/ has rolled out images that are no longer the upgrade's, in whole or in part.
func (p *Plan) checkDoneWith(r *checkpoint.Record, changed []steps.ID, evidence []Fact) error {
	var ids []steps.ID
	for _, id := range changed {
		s := p.Upgrade.Step(id)
		if s != nil && s.ID.Stage() == steps.Apply && !s.ByHand && !s.Verify && (s.State == checkpoint.Done || len(s.Parts) > 0) {
			ids = append(ids, s.ID)
		}
	}
	if ids == nil {
		return nil
	}
	slices.SortFunc(ids, steps.ID.Compare)
	redo := ResolveRequest{IDs: slices.Compact(ids), Choice: Redo, Reason: "use the other images"}
	return &Refusal{
		Cause:    OtherImages,
		Headline: fmt.Sprintf("finished steps of %s have used other images", p.Upgrade.Title()),
		Evidence: evidence,
		Offers: []Offer{
			Advise("To run those steps again, with these images", redo, p.Request.followUp(r, Upgrade, p.Request.To)),
			Advise("Or resume with the registry and the package that the last run had"),
		},
	}
}

// WantedImages lists what the registry must have for the steps that are yet to run, each as those will ask for it, and with the digest that it must have.
func (p *Plan) WantedImages() image.Pins {
	wanted := image.Pins{}
	facts := p.Upgrade.Facts()
	toRun := p.Steps(Run, Later)
	for ref, places := range p.Images {
		for _, place := range places {
			i := slices.IndexFunc(toRun, func(s steps.Step) bool { return string(s.ID) == place.Step })
			images := facts.Images
			if i >= 0 {
				images = facts.ImagesOf(toRun[i])
			}
			needed := (place.Step == "" && len(toRun) > 0) || (i >= 0 && !toRun[i].Options.NoPreflight)
			if moved := images.Move(ref, place.InPod); needed && images != nil && moved.Digest() == "" && !p.Upgrade.RollsBack() {
				wanted[moved] = images.Pin(ref)
			} else if needed && images != nil {
				wanted[moved] = moved.Digest()
			}
		}
	}
	return wanted
}

// RefuseLacking is for the images that the registry has been seen to lack, each with why.
func (p *Plan) RefuseLacking(lacking []string) error {
	if len(lacking) == 0 {
		return nil
	}
	registry := cmp.Or(p.Upgrade.Images.To(), p.Upgrade.Forward().Images.To())
	refusal := &Refusal{
		Cause:    LacksImages,
		Headline: fmt.Sprintf("%s lacks images of %s", registry, p.Request.To),
		Offers: []Offer{
			Advise("Copy them there, and go on", MirrorRequest{Registry: registry, To: p.Request.To}, p.Command()),
			Advise(`If one is no image, or is never pulled, list it under "images: {ignore: […]}" in step.yaml`),
		},
	}
	refusal.Evidence = firstFacts("lacks", lacking, maxFindings)
	return refusal
}

// MirrorRequest asks for a version's images to be copied to a registry.
type MirrorRequest struct {
	Registry image.Registry
	To       version.Target
}

// Args implements [Command].
func (r MirrorRequest) Args() []string {
	return commandLine{"mirror", string(r.Registry)}.with("--to", r.To.Name())
}
