package machine

import (
	"strings"
	"time"
)

// ApprovalState is the state of a request for approval.
type ApprovalState string

// The states of an approval.
const (
	ApprovalPending ApprovalState = "pending"
	ApprovalGranted ApprovalState = "approved"
	ApprovalDenied  ApprovalState = "denied"
	ApprovalExpired ApprovalState = "expired"
	// ApprovalWithdrawn means that the run was cancelled while it waited.
	ApprovalWithdrawn ApprovalState = "withdrawn"
)

// Approval is a run's request for approval, and its answer.
type Approval struct {
	State ApprovalState `json:"state"`
	// Plan is what will be built, a line for each fact. It holds no secret.
	Plan []string `json:"plan"`
	// Digest identifies that exact plan in this run.
	Digest  string    `json:"digest"`
	Expires time.Time `json:"expires"`

	// The rest is set once somebody has decided.
	By       Person    `json:"by,omitzero"`
	Verified bool      `json:"verified"`
	At       time.Time `json:"at,omitzero"`
	Reason   string    `json:"reason,omitempty"`
}

// Decision answers a request for approval.
type Decision struct {
	By Person `json:"by,omitzero"`
	// Digest is that of the plan that the person saw. An approval from chat must have it.
	Digest string `json:"digest,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// CheckDecision returns a failure if decision cannot bring the run's approval to the
// state verdict at the time now. A decision that repeats the earlier one is accepted.
func (s Status) CheckDecision(verdict ApprovalState, decision Decision, now time.Time) *Failure {
	a := s.Approval
	by := decision.By
	if failure := by.Check(); failure != nil {
		return failure
	}
	isChatApproval := verdict == ApprovalGranted && by.Origin.IsChat()
	switch {
	case !by.Origin.IsAdmin() && !by.Origin.IsChat():
		return Fail(BadInput, "a decision cannot have the origin %q", by.Origin).WithRemedy("Leave the origin out.")
	case len(decision.Reason) > MaxReasonLength:
		return Fail(BadInput, "the reason is longer than the limit of %d bytes", MaxReasonLength).WithRemedy("Give a shorter one.")
	case a == nil, a.State == ApprovalWithdrawn:
		return Fail(NotWaiting, "%s is not waiting for approval", s.Name).WithRemedy("Its status shows how it stands.")
	case decision.Digest != "" && decision.Digest != a.Digest:
		return Fail(PlanChanged, "that decision is about another plan than the one that %s has now", s.Name).
			WithRemedy("Read the present plan, and decide on that.")
	case isChatApproval && strings.EqualFold(by.ID, s.Requester.ID):
		return Fail(SelfApproval, "you asked for %s, and nobody may approve their own request", s.Name).WithRemedy("Ask somebody else to approve it.")
	case isChatApproval && decision.Digest == "":
		return Fail(BadInput, "an approval from chat must name the plan that was read").WithRemedy("Give that plan's digest.")
	case a.State == verdict:
		return nil
	case a.State == ApprovalExpired, a.State == ApprovalPending && !now.Before(a.Expires):
		return a.expiry(s.Name)
	case a.State != ApprovalPending:
		return Fail(NotWaiting, "%s was already %s by %s", s.Name, a.State, a.By).
			WithRemedy("A decision is final. An approved run can be cancelled, and a denied machine asked for again.")
	}
	return nil
}

// Refusal is the failure of the run for name if it was denied or has expired.
func (a Approval) Refusal(name string) *Failure {
	if a.State == ApprovalExpired {
		return a.expiry(name)
	}
	if a.State != ApprovalDenied {
		return nil
	}
	failure := Fail(Denied, "%s was denied by %s", name, a.By).WithRemedy("Nothing was changed. Settle it with them, then ask again.")
	if a.Reason != "" {
		failure.Message += ": " + printable(a.Reason)
	}
	return failure
}

func (a Approval) expiry(name string) *Failure {
	return Fail(Expired, "the request for %s expired at %s, as nobody had approved it", name, FormatTime(a.Expires)).
		WithRemedy("Nothing was changed. Ask again. To allow longer, raise the profile's approval_timeout.")
}

// FormatTime writes a time for readers in any time zone.
func FormatTime(t time.Time) string { return t.UTC().Format(time.DateTime + " MST") }
