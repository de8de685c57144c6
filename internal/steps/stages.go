package steps

import (
	"slices"
	"strings"
)

// stages finds the steps below a release's folder, or below common/, without reading them.
func (l *loader) stages(dir string) []Step {
	var found []Step
	folders := map[Stage]string{}
	for _, e := range l.entries(dir) {
		stage := Stage(strings.ToLower(e.name))
		near := nearStage(stage)
		switch {
		case near == "" && leadingNumber(e.name) != "":
			l.stray(e)
		case near == "":
			l.nearSettings(e, "release")
		case e.err != nil:
			l.problems.Add(e.err)
		case near != stage:
			l.problems.Addf(e.path, 0, "is not a stage; did you mean the folder %q? If not, list it under ignore", near)
		case !e.folder:
			l.problems.Addf(e.path, 0, "must be a folder of steps")
		case folders[stage] != "":
			l.problems.Addf(e.path, 0, "names the same stage as %s; keep one folder", folders[stage])
		default:
			folders[stage] = e.path
			found = append(found, l.stage(stage, e.path)...)
		}
	}
	return found
}

func (l *loader) stray(e entry) {
	l.problems.Addf(e.path, 0, "looks like a step but is in no stage; move it into prepare/, migrate/ or apply/, or list it under ignore")
}

// nearSettings reports a file that was probably meant to be base.yaml.
func (l *loader) nearSettings(e entry, base string) {
	name := strings.ToLower(e.name)
	if e.folder || name == base+".yaml" || name == base+".yml" {
		return
	}
	if distance(name, base+".yaml") <= 2 || distance(name, base+".yml") <= 1 || name == base+".yaml.txt" {
		l.problems.Addf(e.path, 0, `is not read; did you mean "%s.yaml"?`, base)
	}
}

// nearStage is the stage that name is, or was probably meant to be.
func nearStage(name Stage) Stage {
	word := strings.TrimLeft(string(name), "0123456789-_. ")
	stems := map[Stage]string{Prepare: "prepar", Migrate: "migrat", Apply: "apply"}
	for _, stage := range Stages() {
		// "app" and "apps" are two edits from "apply", but are names in their own right.
		if strings.HasPrefix(word, stems[stage]) || (distance(word, string(stage)) <= 2 && word != "app" && word != "apps") {
			return stage
		}
	}
	return ""
}

func (l *loader) stage(stage Stage, dir string) []Step {
	var found []Step
	for _, e := range l.entries(dir) {
		s := Step{ID: ID(string(stage) + "/" + e.name), Kind: kindOf(e), Path: e.path}
		switch {
		case e.err != nil:
			l.problems.Add(e.err)
		case leadingNumber(e.name) == "":
			l.problems.Addf(e.path, 0, "is not a step, as its name does not begin with a number; rename it (10-%s), or begin it with _ to have it passed over", e.name)
		case !printable(e.name):
			l.problems.Addf(dir, 0, "the name %q holds a control character or is not UTF-8", e.name)
		case slices.ContainsFunc(found, func(o Step) bool { return o.ID == s.ID }):
			l.problems.Addf(e.path, 0, "has the same name as another file, but for how its accents are encoded")
		default:
			found = append(found, s)
		}
		if len(found) > MaxSteps {
			l.problems.Addf(dir, 0, "has more than the limit of 1,000 steps a release")
			return nil
		}
	}
	return found
}
