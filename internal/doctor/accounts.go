package doctor

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"sync"
	"time"

	"example.com/muster/machine"
)

// refusalMemory is how long a refused password is not sent again. vCenter locks
// an account at the fifth refusal in three minutes.
const refusalMemory = time.Minute

// accounts remembers refused passwords, so that repeated examinations, and providers that
// share an account, do not add up to a lockout.
type accounts struct{ byName sync.Map }

type account struct {
	mu      sync.Mutex
	refused map[[sha256.Size]byte]refusal
}

type refusal struct {
	until time.Time
	check machine.Check
}

// try calls logIn, unless server has just refused that very password.
func (a *accounts) try(server, username, password string, now func() time.Time, logIn func() machine.Check) machine.Check {
	stored, _ := a.byName.LoadOrStore(strings.ToLower(server+" "+username), &account{refused: map[[sha256.Size]byte]refusal{}})
	account := stored.(*account)
	digest := sha256.Sum256([]byte(password))
	account.mu.Lock()
	defer account.mu.Unlock()
	if earlier := account.refused[digest]; now().Before(earlier.until) {
		return earlier.check
	}
	check := logIn()
	if check.Fault == machine.LoginFault {
		until := now().Add(refusalMemory)
		check.Detail += fmt.Sprintf(" Against a lockout, a worker's doctor does not send this password again until %s.", until.UTC().Format("15:04:05 MST"))
		account.refused[digest] = refusal{until, check}
	}
	return check
}
