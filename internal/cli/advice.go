package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/upgrade"
)

// This file says what to do when the cluster gets in the record's way.

// storeAdvice is the way out of a store's error, if one is known.
func storeAdvice(s *site, err error) []plan.Offer {
	failure, ok := errors.AsType[*store.Error](err)
	if !ok {
		return nil
	}
	const elsewhere = "or keep the record elsewhere with --namespace"
	var offer plan.Offer
	peer, ofPeer := errors.AsType[*upgrade.PeerError](err)
	says := func(words string) bool { return strings.Contains(failure.Cause.Error(), words) }
	switch fault := store.FaultOf(err); {
	case ofPeer:
		offer = plan.Advise(fmt.Sprintf("%s might require this component, so its record has to be readable. Repair or retire it; to see all", peer.Name), plan.Words{"status", "--all"})
	case fault == store.Corrupt:
		offer = plan.Advise("Restore it from a backup, or keep a copy and record the version that really runs", plan.BaselineRequest{Replace: true, Reason: "the record was corrupt"})
	case fault == store.Denied && failure.Op == store.OpList:
		offer.Advice = fmt.Sprintf(`Other components may require this one, so it needs the right to "list" configmaps in namespace %s`, s.namespace)
	case fault == store.Denied:
		offer.Advice = fmt.Sprintf("The record needs the rights to get, list, create and update configmaps in namespace %s. Grant them, %s", s.namespace, elsewhere)
	case fault == store.Refused && (says("admission webhook") || says("AdmissionPolicy")):
		by := "An admission policy"
		if says("admission webhook") {
			by = "An admission webhook"
		}
		offer.Advice = fmt.Sprintf(`%s refused the record. If it wants labels, list them under "labels" in step.yaml. Else exempt %s from it, %s`, by, s.store, elsewhere)
	case fault == store.Refused && says("quota"):
		offer.Advice = fmt.Sprintf("A quota refused the record. Raise the quota on ConfigMaps in namespace %s, %s", s.namespace, elsewhere)
	case fault == store.Refused && says(`namespaces "`+s.namespace+`" not found`):
		offer.Advice = fmt.Sprintf("Create namespace %s, %s", s.namespace, elsewhere)
	case fault == store.Refused:
		offer.Advice = "The API server refused the record. Deal with the cause that it gives, " + elsewhere
	case says("failed calling webhook"):
		offer.Advice = fmt.Sprintf("An admission webhook that the record has to pass is down. Bring it back, or exempt %s from it", s.store)
	case failure.Op == store.OpWrite && says("deadline exceeded"):
		offer.Advice = "If admission webhooks make writes slow, repair them, or raise --lock-ttl: a write may take a third of it"
	default:
		return nil
	}
	return []plan.Offer{offer}
}

func replacedProblem(replaced *upgrade.ReplacedError, p report.Problem) report.Problem {
	p.ExitCode, p.Label, p.Cause = exitLocked, "Stopped", "record-replaced"
	for _, id := range replaced.Launched {
		p.Evidence = append(p.Evidence, plan.Fact{Label: "had run", Text: string(id)})
	}
	switch {
	case replaced.Unwritten != nil:
		p.Touched = fmt.Sprintf("It could not be written again (%v), so it is wrong: keep this list, and do not resume as it stands.", replaced.Unwritten)
		p.Offers = []plan.Offer{plan.Advise("Once it can be written, open the upgrade with prepare, and use resolve --done on each step that has run. To see what it says now", plan.Words{"status"})}
	case len(p.Offers) > 0:
		p.Touched = "The record was written again, with the upgrade open. Find out what replaced it."
	default:
		p.Offers = []plan.Offer{plan.Advise("Find out what replaced it. To see what it says now", plan.Words{"status"})}
	}
	return p
}
