package plan_test

import (
	"errors"
	"fmt"
	"strings"

	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
)

func showError(err error) string {
	refusal, refused := errors.AsType[*plan.Refusal](err)
	if !refused {
		return "error: " + err.Error()
	}
	var text strings.Builder
	fmt.Fprintf(&text, "refused (%s): %s\n", refusal.Cause, refusal.Headline)
	for _, fact := range refusal.Evidence {
		fmt.Fprintf(&text, "  %s: %s\n", fact.Label, fact.Text)
	}
	return text.String() + showOffers(refusal.Offers)
}

func showHold(hold *plan.Hold) string {
	var text strings.Builder
	fmt.Fprintf(&text, "held (%s): %s\n", hold.Kind(), hold)
	for _, blocker := range hold.Blockers {
		fmt.Fprintf(&text, "  %s %s\n", blocker.Component, blocker.Has)
	}
	if hold.Cycle != nil {
		fmt.Fprintln(&text, "  cycle:", hold.Cycle)
	}
	return text.String()
}

func showReasons(p *plan.Plan) string {
	var text strings.Builder
	for _, item := range p.Items {
		if item.Why != "" {
			fmt.Fprintf(&text, "%s %s: %s\n", item.Fate, item.Step.ID, item.Why)
		}
	}
	for _, v := range p.Verdicts {
		fmt.Fprintln(&text, strings.TrimSuffix(fmt.Sprintf("%s %s: %s", v.Answer, v.ID, v.Why), ": "))
	}
	return text.String()
}

func show(p *plan.Plan, err error) string {
	if err != nil {
		return showError(err)
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s: %s\n", p.Mode, p.Request.To)
	for _, operation := range p.Operations {
		fmt.Fprintf(&text, "  %s\n", showOperation(operation))
	}
	for _, event := range p.Events {
		fmt.Fprintln(&text, strings.Join(strings.Fields(fmt.Sprintln("history:", event.Kind, event.Step, event.Detail, event.Reason)), " "))
	}
	for _, warning := range append(p.Warnings, p.Caveats...) {
		fmt.Fprintln(&text, "warning:", warning)
	}
	if p.LaterRefusal != nil {
		fmt.Fprintln(&text, "then refused:", p.LaterRefusal)
	}
	return text.String()
}

func showOperation(operation plan.Operation) string {
	name := strings.TrimPrefix(fmt.Sprintf("%T", operation), "plan.")
	switch a := operation.(type) {
	case plan.RunHook:
		return name + " " + string(a.Hook)
	case plan.RunStep:
		return name + " " + a.Task.String()
	case plan.SyncStep:
		return name + " " + a.Task.String()
	case plan.UndoStep:
		return fmt.Sprintf("%s %s, for %s", name, a.Step.ID, a.Task.Undoes)
	case plan.PassApproval:
		return name + " " + string(a.ID)
	case plan.Pause:
		return name + " " + string(a.Kind)
	case plan.SkipStep:
		return fmt.Sprintf("%s %s: %s", name, a.ID, a.Why)
	case plan.CleanUp:
		return fmt.Sprint(name, " ", (&steps.Release{Steps: a.Steps}).IDs())
	}
	return name
}

func showOffers(offers []plan.Offer) string {
	var text strings.Builder
	for _, offer := range offers {
		fmt.Fprintln(&text, offer.Advice+":")
		for _, command := range offer.Commands {
			fmt.Fprintln(&text, "  step", strings.Join(command.Args(), " "))
		}
	}
	return text.String()
}
