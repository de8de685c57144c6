package kube

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/step-upgrade/step/internal/clock"
)

const (
	// requestTimeout is above the 30 s that an admission webhook may take.
	requestTimeout = 45 * time.Second
	// RetryPause is the rest before a request is sent again.
	RetryPause = 500 * time.Millisecond
	// dryTries is how often a dry run sends a request that something behind the API server keeps failing.
	dryTries = 2
	// dryPatience is how long a dry run tries to reach the API server itself.
	dryPatience = 10 * time.Second
	// quotaTries is finite, as a stale write to a quota gets the same answer for ever.
	quotaTries = 10
)

var errAggregatedDown = errors.New("the aggregated API that serves this kind is not available")

// Call repeats a request, which has to be safe to repeat, while the server or a webhook is busy or away.
// It ends with ctx: at the step's timeout, or when the lock cannot be renewed.
func Call[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
	return repeat(ctx, backendAway, request)
}

// Read is [Call] for a request that changes nothing, so that no fault of the server's can be the manifest's.
func Read[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
	return repeat(ctx, func(err error) bool { return backendAway(err) || statusCode(err) >= http.StatusInternalServerError }, request)
}

func repeat[T any](ctx context.Context, passing func(error) bool, request func(context.Context) (T, error)) (T, error) {
	var earlier error
	about := SubjectOf(ctx)
	start := time.Now()
	for tries := 1; ; tries++ {
		limited, cancel := context.WithTimeout(ctx, requestTimeout)
		result, err := request(limited)
		cancel()
		switch {
		case err != nil && ctx.Err() != nil && earlier != nil:
			return result, earlier // It says more than that time has run out.
		case err == nil || ctx.Err() != nil:
			return result, err
		case serverAway(err) && (!about.dry || apierrors.IsTooManyRequests(err) || time.Since(start) < dryPatience):
			about.Retrying(err)
		case lostQuotaRace(err) && tries < quotaTries:
			about.Retrying(err)
		case !passing(err) || (about.dry && tries >= dryTries):
			return result, err
		case !about.dry:
			about.Retrying(err)
		}
		pause := RetryPause
		if seconds, told := apierrors.SuggestsClientDelay(err); told {
			pause = max(pause, time.Duration(seconds)*time.Second)
		}
		earlier = err
		if clock.Sleep(ctx, pause) != nil {
			return result, err
		}
	}
}

// lostQuotaRace reports a write whose admission could not count it in a quota, as another API server was doing the same.
func lostQuotaRace(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	details := ok && status.ErrStatus.Details != nil
	return details && apierrors.IsConflict(err) && status.ErrStatus.Details.Kind == Quotas().Resource
}

// OnConflict repeats a read and the write that depends on it, while someone else writes in between. It gives up after about 15 s.
func OnConflict(readAndWrite func() error) error {
	backoff := wait.Backoff{Steps: 30, Duration: 10 * time.Millisecond, Factor: 1.2, Jitter: 0.5}
	var last error
	// The library's own result is nil if a context has ended before the first conflict.
	_ = retry.OnError(backoff, isStale, func() error {
		last = readAndWrite()
		return last
	})
	return last
}

// isStale reports a write that was based on an old state. A conflict between field managers is none, as it would come again.
func isStale(err error) bool {
	return (apierrors.IsConflict(err) && !apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict)) || apierrors.IsAlreadyExists(err)
}

// cacheLag is how long after a change, such as a new CRD, the server may still answer as before it.
const cacheLag = 5 * time.Second

// WhileLagging repeats try while it says that the server has not caught up, until cacheLag after a change.
func WhileLagging(ctx context.Context, changed time.Time, try func() (lags bool)) {
	for try() && time.Since(changed) <= cacheLag {
		if clock.Sleep(ctx, RetryPause/2) != nil {
			return
		}
	}
}

func statusCode(err error) int32 {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return status.ErrStatus.Code
	}
	return 0
}

// serverAway reports an API server that is restarting or busy.
func serverAway(err error) bool {
	_, transport := errors.AsType[*url.Error](err)
	return transport || utilnet.IsProbableEOF(err) || apierrors.IsTooManyRequests(err) || apierrors.IsUnauthorized(err)
}

var webhookAway = regexp.MustCompile(`failed calling webhook|conversion webhook for .* failed|etcdserver: (leader changed|request timed out)|raft proposal dropped`)

// backendAway reports a fault of a proxy, a webhook or an aggregated API, which may still be starting.
func backendAway(err error) bool {
	code := statusCode(err)
	return errors.Is(err, errAggregatedDown) || code == http.StatusBadGateway || code == http.StatusServiceUnavailable ||
		apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err) ||
		(code == http.StatusInternalServerError && webhookAway.MatchString(err.Error()))
}
