package doctor

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"example.com/muster/machine"
)

// shortestScrubbed keeps a one-letter password from blanking half of a message.
const shortestScrubbed = 4

// secretCache resolves each password once in an examination, so that a refusal is remembered
// for the very password that was sent. It also scrubs the passwords from the results.
type secretCache struct {
	source Secrets
	// checks has each secret's own check, by SecretRef.String.
	checks map[string]*pendingCheck

	mu     sync.Mutex
	values map[string]string
}

func newSecretCache(source Secrets) *secretCache {
	return &secretCache{source: source, checks: map[string]*pendingCheck{}, values: map[string]string{}}
}

// checkOf returns the secret's own check, or nil if it has none.
func (k *secretCache) checkOf(ref machine.SecretRef) *pendingCheck {
	return k.checks[ref.String()]
}

// Resolve is what the adapters read their passwords through.
func (k *secretCache) Resolve(ctx context.Context, ref machine.SecretRef) (string, error) {
	k.mu.Lock()
	value, known := k.values[ref.String()]
	k.mu.Unlock()
	if known {
		return value, nil
	}
	value, err := k.source.Resolve(ctx, ref)
	if err == nil {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.values[ref.String()] = value
	}
	return value, err
}

func (k *secretCache) scrub(text string) string {
	k.mu.Lock()
	defer k.mu.Unlock()
	// Longest first, or a secret that begins with another would keep its tail.
	for _, secret := range slices.SortedFunc(maps.Values(k.values), func(a, b string) int { return len(b) - len(a) }) {
		if len(secret) >= shortestScrubbed {
			text = strings.ReplaceAll(text, secret, "********")
		}
	}
	return text
}
