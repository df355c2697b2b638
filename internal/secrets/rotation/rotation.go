// Package rotation carries a client across the moments of a rotation in which a
// server and the store of its password disagree.
package rotation

import (
	"crypto/sha256"
	"errors"
	"sync"
	"time"

	"example.com/muster/machine"
)

const (
	// patience is how long the two may disagree.
	patience = 5 * time.Minute
	// verdictLife is how long the last refusal is repeated without asking the server,
	// so that the steps that waited for it do not each add one of their own.
	verdictLife = 3 * time.Minute
)

// Watch follows one account's logins. The zero value is ready, and it is safe for
// concurrent use. It does nothing for a password that is written in the files, since
// whoever edits those is there to run the command again.
type Watch struct {
	mu     sync.Mutex
	worked bool
	// refused has the digest of each secret that was turned down since the last login.
	refused map[[sha256.Size]byte]bool
	// answer stands in for sending one of those, up to until.
	answer error
	until  time.Time
}

// Hold returns an error if secret has been refused, and must not be sent yet. Every
// worker's refusals count towards one lockout, so a secret is sent once, and once
// more when patience ends.
func (w *Watch) Hold(secret string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.refused[sha256.Sum256([]byte(secret))] && time.Now().Before(w.until) {
		return w.answer
	}
	return nil
}

// Judge takes the outcome of sending secret, which is kept at ref. It returns that
// outcome, or an outage in place of the refusal of an account that has worked.
func (w *Watch) Judge(ref machine.SecretRef, secret string, outcome error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if outcome == nil {
		w.worked = true
		w.refused = nil
		return nil
	}
	refusal, final := errors.AsType[*machine.Failure](outcome)
	if !ref.Indirect || !w.worked || !final || refusal.Code != machine.HypervisorLoginFailed && refusal.Code != machine.MasterLoginFailed {
		return outcome
	}
	if w.refused == nil {
		w.refused = map[[sha256.Size]byte]bool{}
		w.until = time.Now().Add(patience)
	}
	w.refused[sha256.Sum256([]byte(secret))] = true
	if time.Now().Before(w.until) {
		w.answer = machine.Fail(machine.SecretChanging, "%s; it worked before, so %s may be in the middle of a rotation", refusal.Message, ref).
			WithRemedy("%s", refusal.Remedy).Retry()
	} else {
		w.worked = false
		w.answer = outcome
		w.until = time.Now().Add(verdictLife)
	}
	return w.answer
}
