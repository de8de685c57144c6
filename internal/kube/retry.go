package kube

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/step-upgrade/step/internal/clock"
)

const (
	// requestTimeout is above the 30 s that an admission webhook may take.
	requestTimeout = 45 * time.Second
	// RetryPause is the rest before a request is sent again.
	RetryPause = 500 * time.Millisecond
	// dryTries is how often a dry run sends a request that something behind the API server keeps failing.
	dryTries = 2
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
	for tries, about := 1, SubjectOf(ctx); ; tries++ {
		limited, cancel := context.WithTimeout(ctx, requestTimeout)
		result, err := request(limited)
		cancel()
		switch {
		case err != nil && ctx.Err() != nil && earlier != nil:
			return result, earlier // It says more than that time has run out.
		case err == nil || ctx.Err() != nil:
			return result, err
		case serverAway(err):
		case !passing(err) || (about.dry && tries >= dryTries):
			return result, err
		case !about.dry:
			about.Retrying(err)
		}
		pause := RetryPause
		if seconds, told := apierrors.SuggestsClientDelay(err); told {
			pause = max(pause, time.Duration(seconds)*time.Second)
		}
		if earlier = err; clock.Sleep(ctx, pause) != nil {
			return result, err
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

var webhookAway = regexp.MustCompile(`failed calling webhook|conversion webhook for .* failed|etcdserver: (leader changed|request timed out)`)

// backendAway reports a fault of a proxy, a webhook or an aggregated API, which may still be starting.
func backendAway(err error) bool {
	code := statusCode(err)
	return errors.Is(err, errAggregatedDown) || code == http.StatusBadGateway || code == http.StatusServiceUnavailable || apierrors.IsTimeout(err) ||
		apierrors.IsServerTimeout(err) || (code == http.StatusInternalServerError && webhookAway.MatchString(err.Error()))
}
