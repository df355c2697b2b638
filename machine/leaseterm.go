package machine

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"
)

const (
	// shortestBuildTerm keeps a very short lease from ending between two steps of the build.
	shortestBuildTerm = time.Minute
	// slowestRenewal bounds how much too early a lease ends if its build is killed.
	slowestRenewal = 5 * time.Minute
	// longestGrace is the most time that a late warning adds to a lease.
	longestGrace = 15 * time.Minute
	// rememberedExtensions bounds the ids that are kept to detect a repeated delivery.
	rememberedExtensions = 32
)

// LeaseTerm is a lease as the marker records it. Copies of a Marker share one, so
// its methods return a new term and never change their own.
type LeaseTerm struct {
	// Ends is the time from which the VM may be destroyed.
	Ends   time.Time `json:"ends"`
	WarnAt time.Time `json:"warn_at"`
	// SetAt is when the end was last set or moved.
	SetAt  time.Time `json:"set_at,omitzero"`
	Holder Person    `json:"holder,omitzero"`
	// Run is the run that put the lease on the VM.
	Run string `json:"run,omitempty"`
	// AfterBuild is the lease's length, until the build ends and it is counted from
	// then. Meanwhile the build keeps postponing Ends.
	AfterBuild time.Duration `json:"after_build,omitempty"`
	// Extensions has a short digest of the id of each of the latest extensions.
	Extensions []string `json:"extensions,omitempty"`
}

// NewLeaseTerm is the lease of a VM whose build begins now.
func NewLeaseTerm(ttl time.Duration, holder Person, run string, now time.Time) *LeaseTerm {
	term := LeaseTerm{Holder: holder, Run: run, AfterBuild: ttl}
	return term.endingAt(now.Add(term.termDuringBuild()), now)
}

func (t LeaseTerm) termDuringBuild() time.Duration { return max(t.AfterBuild, shortestBuildTerm) }

// endingAt returns the term with that end. The warning comes when a quarter of the time
// is left, but no more than a day before the end.
func (t LeaseTerm) endingAt(ends, now time.Time) *LeaseTerm {
	t.SetAt = now.UTC().Truncate(time.Second)
	t.Ends = markerTime(ends)
	t.WarnAt = markerTime(ends.Add(-min(ends.Sub(now)/4, day)))
	return &t
}

// markerTime drops the time zone and the nanoseconds, which would only make a marker
// longer.
func markerTime(at time.Time) time.Time { return at.UTC().Truncate(time.Millisecond) }

// NeedsRenewal reports whether a build that is still going on should postpone the end.
// It is false for no lease.
func (t *LeaseTerm) NeedsRenewal(now time.Time) bool {
	if t == nil || t.AfterBuild == 0 {
		return false
	}
	used := t.termDuringBuild() - t.Ends.Sub(now)
	return used >= min(t.termDuringBuild()/4, slowestRenewal)
}

// Renewed returns the term of a VM whose build is still going on at now.
func (t LeaseTerm) Renewed(now time.Time) *LeaseTerm {
	if !t.NeedsRenewal(now) {
		return &t
	}
	return t.endingAt(now.Add(t.termDuringBuild()), now)
}

// Begun returns the term of a VM whose build has ended at now, well or badly. Only
// the first build to end counts.
func (t LeaseTerm) Begun(now time.Time) *LeaseTerm {
	ttl := t.AfterBuild
	if ttl == 0 {
		return &t
	}
	t.AfterBuild = 0
	return t.endingAt(now.Add(ttl), now)
}

// Warned returns the term once its warning has been given at now. A late warning
// postpones the end, so that nothing is destroyed unannounced.
func (t LeaseTerm) Warned(now time.Time) *LeaseTerm {
	grace := min(t.Ends.Sub(t.WarnAt)/2, longestGrace)
	if t.Ends.Sub(now) < grace {
		t.Ends = markerTime(now.Add(grace))
	}
	return &t
}

// Repeats reports whether the term has already taken extension.
func (t LeaseTerm) Repeats(extension Extension) bool {
	return extension.ID != "" && slices.Contains(t.Extensions, extensionDigest(extension.ID))
}

func extensionDigest(id string) string {
	sum := sha256.Sum256([]byte(id))
	return hex.EncodeToString(sum[:4])
}

// Extended returns the term with extension added to its end, or to now if that is
// later. With a failure it returns the term as it was.
func (t LeaseTerm) Extended(extension Extension, now time.Time) (*LeaseTerm, *Failure) {
	if failure := extension.Check(); failure != nil || t.Repeats(extension) {
		return &t, failure
	}
	ttl, _ := ParseTTL(extension.TTL) // Check has found no fault
	left := max(t.Ends.Sub(now), 0) + ttl
	if left > MaxTTL {
		return &t, Fail(BadInput, "the lease would have more than the limit of 90 days left").WithRemedy("Add less, or extend it later.")
	}
	// A short extension of an overdue lease must not take its grace away.
	left = max(left, t.Warned(now).Ends.Sub(now))
	if t.AfterBuild > 0 {
		t.AfterBuild = min(t.AfterBuild+ttl, MaxTTL)
	}
	if extension.ID != "" {
		latest := t.Extensions[max(len(t.Extensions)-rememberedExtensions+1, 0):]
		t.Extensions = append(slices.Clone(latest), extensionDigest(extension.ID))
	}
	return t.endingAt(now.Add(left), now), nil
}
