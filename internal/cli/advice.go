package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/upgrade"
)

// This file says what to do when the cluster gets in the record's way.

// storeAdvice is the way out of a store's error, if one is known.
func storeAdvice(instance *factory.Instance, err error) []plan.Offer {
	failure, ok := errors.AsType[*store.Error](err)
	if !ok {
		return nil
	}
	if peer, ok := errors.AsType[*upgrade.PeerError](err); ok {
		advice := fmt.Sprintf("%s might require this component, so its record has to be readable. Repair or retire it; to see all", peer.Name)
		return []plan.Offer{plan.Advise(advice, plan.Words{"status", "--all"})}
	}
	fault := store.FaultOf(err)
	if fault == store.Corrupt {
		replace := plan.BaselineRequest{Replace: true, Reason: "the record was corrupt"}
		return []plan.Offer{plan.Advise("Restore it from a backup, or keep a copy and record the version that really runs", replace)}
	}
	if advice := clusterAdvice(instance, failure, fault); advice != "" {
		return []plan.Offer{{Advice: advice}}
	}
	return nil
}

// clusterAdvice says what to change in the cluster, or is empty.
func clusterAdvice(instance *factory.Instance, failure *store.Error, fault store.Fault) string {
	const (
		elsewhere = "or keep the record elsewhere with --namespace"
		admission = `An admission %s refused the record. If it wants labels, list them under "labels" in step.yaml. Else exempt %s from it, ` + elsewhere
	)
	says := func(words string) bool { return strings.Contains(failure.Cause.Error(), words) }
	switch {
	case fault == store.Denied && failure.Op == store.OpList:
		return fmt.Sprintf(`Other components may require this one, so it needs the right to "list" configmaps in namespace %s`, instance.Namespace)
	case fault == store.Denied:
		return fmt.Sprintf("The record needs the rights to get, list, create and update configmaps in namespace %s. Grant them, %s", instance.Namespace, elsewhere)
	case fault == store.Refused && says("admission webhook"):
		return fmt.Sprintf(admission, "webhook", instance.Store)
	case fault == store.Refused && says("AdmissionPolicy"):
		return fmt.Sprintf(admission, "policy", instance.Store)
	case fault == store.Refused && says("quota"):
		return fmt.Sprintf("A quota refused the record. Raise the quota on ConfigMaps in namespace %s, %s", instance.Namespace, elsewhere)
	case fault == store.Refused && says(`namespaces "`+instance.Namespace+`" not found`):
		return fmt.Sprintf("Create namespace %s, %s", instance.Namespace, elsewhere)
	case fault == store.Refused:
		return "The API server refused the record. Deal with the cause that it gives, " + elsewhere
	case says("failed calling webhook"):
		return fmt.Sprintf("An admission webhook that the record has to pass is down. Bring it back, or exempt %s from it", instance.Store)
	case failure.Op == store.OpWrite && says("deadline exceeded"):
		return "If admission webhooks make writes slow, repair them, or raise --lock-ttl: a write may take a third of it"
	}
	return ""
}

func withReplacedAdvice(p report.Problem, replaced *upgrade.ReplacedError) report.Problem {
	for _, id := range replaced.Launched {
		p.Evidence = append(p.Evidence, plan.Fact{Label: "had run", Text: string(id)})
	}
	switch {
	case replaced.Unwritten != nil:
		const advice = "Once it can be written, open the upgrade with prepare, and use resolve --done on each step that has run. To see what it says now"
		p.Touched = fmt.Sprintf("It could not be written again (%v), so it is wrong: keep this list, and do not resume as it stands.", replaced.Unwritten)
		p.Offers = []plan.Offer{plan.Advise(advice, plan.Words{"status"})}
	case len(p.Offers) > 0:
		p.Touched = "The record was written again, with the upgrade open. Find out what replaced it."
	default:
		p.Offers = []plan.Offer{plan.Advise("Find out what replaced it. To see what it says now", plan.Words{"status"})}
	}
	return p
}
