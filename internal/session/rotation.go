package session

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"example.com/muster/internal/guest"
	"example.com/muster/machine"
)

// choiceTTL outlasts the memory of a former password.
const choiceTTL = 7 * time.Hour

// formerSecrets is a Secrets that remembers what a rotation has replaced.
type formerSecrets interface {
	Former(machine.SecretRef) (value string, replaced time.Time)
}

// Account resolves a login for the guest, which may have been given its password
// before a rotation. Each refusal switches between the two, within the
// same count and pace as any refusal, and the one that works is kept.
func (s *Session) Account(ctx context.Context, wanted machine.Login) (guest.Account, error) {
	account, err := s.guests.resolveAccount(ctx, s.Step, s.Spec, wanted)
	memory, remembers := s.guests.Secrets.(formerSecrets)
	ref := wanted.Password.String()
	logsOn := slices.ContainsFunc(s.System().Logins, func(l machine.GuestLogin) bool { return l.Password.String() == ref })
	if err != nil || !remembers || !logsOn || s.VM.Marker == nil {
		return account, err
	}
	former, replaced := memory.Former(wanted.Password)
	key := fmt.Sprint(s.Spec.Name, " ", s.VM.Identity.UUID, " ", ref, " ", replaced.UnixNano())
	s.AddSecrets(former)
	if former != "" && s.guests.passwords.prefersFormer(key, replaced, s.refusals()) {
		account.Password = former
	}
	return account, nil
}

// passwordChoices says which guests are thought to have a former password.
type passwordChoices struct {
	mu      sync.Mutex
	byGuest map[string]passwordChoice
}

type passwordChoice struct {
	former bool
	// refused is the latest refusal that has been taken into account.
	refused time.Time
}

// prefersFormer passes over refusals from before the password was replaced: those
// were the former one's, which has probably just been corrected.
func (p *passwordChoices) prefersFormer(key string, replaced time.Time, refusals machine.Refusals) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	choice, known := p.byGuest[key]
	if refusals.Count == 0 || refusals.Last.Before(replaced) || !refusals.Last.After(choice.refused) {
		return choice.former
	}
	if !known {
		time.AfterFunc(choiceTTL, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			delete(p.byGuest, key)
		})
	}
	if p.byGuest == nil {
		p.byGuest = map[string]passwordChoice{}
	}
	p.byGuest[key] = passwordChoice{former: !choice.former, refused: refusals.Last}
	return !choice.former
}
