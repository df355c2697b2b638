//go:build chaos

package chaos

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
)

// fault is a kind of injected failure, under the name that the tally shows.
type fault string

const (
	starterKilledBefore fault = "starter killed before a call"
	starterKilledAfter  fault = "starter killed after a call"
	folderDeleted       fault = "starter killed after a call, state folder deleted"
	replyDropped        fault = "reply dropped"
	requestLost         fault = "request lost"
	workerKilledBefore  fault = "worker killed before a call"
	workerKilledAfter   fault = "worker killed after a call"
	workerFrozen        fault = "worker frozen, thawed during the retry"
	callDelayed         fault = "worker frozen, its call delivered after the run"
	temporalRestarted   fault = "Temporal killed and restarted"
	hypervisorOutage    fault = "hypervisor outage"
	masterOutage        fault = "master outage"
	loginExpired        fault = "login expired"
	guestRebooted       fault = "guest rebooted"
	runCancelled        fault = "run cancelled"
	requestedTwice      fault = "same name requested twice"
	diskFilled          fault = "disk full"
	fileDamaged         fault = "state file damaged"
)

// tally counts the faults that fired. The zero value is ready for use.
type tally struct {
	mu     sync.Mutex
	counts map[fault]int
}

func (t *tally) add(kind fault) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[fault]int{}
	}
	t.counts[kind]++
}

func (t *tally) of(kind fault) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[kind]
}

func (t *tally) total() (sum int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, count := range t.counts {
		sum += count
	}
	return sum
}

func (t *tally) table() string { return fmt.Sprintf("%s%6d  in all\n", t.rows(), t.total()) }

func (t *tally) rows() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var text strings.Builder
	for _, kind := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Fprintf(&text, "%6d  %s\n", t.counts[kind], kind)
	}
	return text.String()
}

// newRand gives each test its own random sequence, so that it gets the same faults
// whether it runs alone or with the others.
func newRand(test string) *rand.Rand {
	return rand.New(rand.NewChaCha8(sha256.Sum256(fmt.Appendf(nil, "%d %s", *seed, test))))
}

// shareOf scales a count for the full run down to this run's share, rounding up.
func shareOf(full int) int { return (full**share + 99) / 100 }

func shuffled[T any](rng *rand.Rand, items []T) []T {
	items = slices.Clone(items)
	rng.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}

// sample picks this run's share of items.
func sample[T any](rng *rand.Rand, items []T) []T {
	return shuffled(rng, items)[:shareOf(len(items))]
}
