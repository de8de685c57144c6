package cluster

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"sync"
	"time"

	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // Kubeconfigs may still use this provider.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/step-upgrade/step/internal/progress"
)

// tokens is an auth-provider's settings, with its id token and its refresh token.
type tokens = map[string]string

// login is a user whose tokens an auth-provider renews. A refresh token may be good for one use only, so whoever
// renews it, this process or a script's kubectl, has to pass the new one on to the other and to the user's kubeconfig.
type login struct {
	user, provider string
	progress       progress.Sink

	mu      sync.Mutex
	tokens  tokens
	known   map[string]bool // tokens that have been ours, and so are no news
	current rest.AuthProvider
	files   map[string]time.Time // kubeconfigs that have this login, and their times of change when last read
	source  string
	warned  bool
}

func (k *Kubeconfig) loginOf(user string) (*login, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if l := k.logins[user]; l != nil {
		return l, nil
	}
	info := k.config.AuthInfos[user]
	l := &login{
		user: user, provider: info.AuthProvider.Name, progress: k.progress, known: map[string]bool{},
		source: info.LocationOfOrigin, files: map[string]time.Time{info.LocationOfOrigin: {}},
	}
	if err := l.use(info.AuthProvider.Config); err != nil {
		return nil, err
	}
	k.logins[user] = l
	return l, nil
}

func fingerprint(t tokens) string { return t["id-token"] + " " + t["refresh-token"] }

// use makes a provider that starts from these tokens.
func (l *login) use(t tokens) error {
	// client-go shares providers that have the same address, and has no way to give one new tokens.
	address := fmt.Sprintf("%p/%d", l, len(l.known))
	provider, err := rest.GetAuthProvider(address, &api.AuthProviderConfig{Name: l.provider, Config: maps.Clone(t)}, l)
	if err == nil {
		l.current = provider
		l.tokens = maps.Clone(t)
		l.known[fingerprint(t)] = true
	}
	return err
}

func (l *login) wrap(next http.RoundTripper) http.RoundTripper {
	return RoundTripper(func(request *http.Request) (*http.Response, error) {
		l.mu.Lock()
		l.catchUp()
		provider := l.current
		l.mu.Unlock()
		return provider.WrapTransport(next).RoundTrip(request)
	})
}

func (l *login) currentTokens() tokens {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.catchUp()
	return maps.Clone(l.tokens)
}

func (l *login) share(path string) (stop func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.files[path] = time.Time{}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.catchUp()
		delete(l.files, path)
	}
}

// catchUp takes over tokens that another program has renewed.
func (l *login) catchUp() {
	for path, read := range l.files {
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() || info.ModTime().Equal(read) {
			continue
		}
		theirs := l.tokensIn(path)
		if theirs == nil {
			continue // It may be half written.
		}
		l.files[path] = info.ModTime()
		if !l.known[fingerprint(theirs)] && l.use(theirs) == nil {
			l.passOn(path)
		}
	}
}

// tokensIn reads this login from a kubeconfig. It is nil if that has none, or has another issuer's under the same name.
func (l *login) tokensIn(path string) tokens {
	config, err := clientcmd.LoadFromFile(path)
	if err != nil || config.AuthInfos[l.user] == nil || config.AuthInfos[l.user].AuthProvider == nil {
		return nil
	}
	found := config.AuthInfos[l.user].AuthProvider.Config
	if found["idp-issuer-url"] != l.tokens["idp-issuer-url"] || found["client-id"] != l.tokens["client-id"] {
		return nil
	}
	return found
}

// Persist implements [rest.AuthProviderConfigPersister]. It never fails: the old tokens are spent either way.
func (l *login) Persist(renewed tokens) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tokens = maps.Clone(renewed)
	l.known[fingerprint(renewed)] = true
	l.passOn("")
	return nil
}

// passOn writes the tokens to every kubeconfig but one.
func (l *login) passOn(except string) {
	for path := range l.files {
		if path == except {
			continue
		}
		err := errors.New("it is not a regular file that has this login")
		if info, _ := os.Stat(path); info != nil && info.Mode().IsRegular() && l.tokensIn(path) != nil {
			err = clientcmd.PersisterForUser(&clientcmd.ClientConfigLoadingRules{ExplicitPath: path}, l.user).Persist(l.tokens)
		}
		if err != nil && path == l.source && !l.warned {
			l.warned = true
			l.progress.Emit(progress.Warning{Text: fmt.Sprintf("the login of %s was renewed, but cannot be saved in %s (%v); you may have to log in again", l.user, path, err)})
		}
	}
}
