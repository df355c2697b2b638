package machine

import "fmt"

// Check is one finding about a machine or about the site.
type Check struct {
	Name string `json:"name"`
	// OK is false only for a failure, so it is true for what was not checked.
	OK bool `json:"ok"`
	// Detail says what was seen and, on a further line, what to do about it.
	Detail string `json:"detail"`

	// Fault is the kind of a failure of the site.
	Fault Fault `json:"fault,omitempty"`
	// Rule is what a firewall must allow, where one may be in the way.
	Rule *Rule `json:"rule,omitempty"`
	// StopsWorker marks a failure that keeps a worker from taking work.
	StopsWorker bool `json:"stops_worker,omitempty"`
	// Warning marks a pass whose Detail is worth reading.
	Warning    bool `json:"warning,omitempty"`
	NotChecked bool `json:"not_checked,omitempty"`
	// Cause names the failed check that kept this one from being made.
	Cause string `json:"cause,omitempty"`
}

// Fault is a kind of thing that is wrong with a site. docs/doctor.md explains each.
type Fault string

// The faults on the way to a server.
const (
	DNSFault     Fault = "dns"
	RefusedFault Fault = "refused"
	DroppedFault Fault = "dropped"
	NoRouteFault Fault = "no-route"
	SilentFault  Fault = "silent"
	TLSFault     Fault = "tls"
)

// The faults of the server itself, or of this side's configuration.
const (
	LoginFault         Fault = "login"
	PermissionFault    Fault = "permission"
	SealedFault        Fault = "sealed"
	SecretFault        Fault = "secret"
	ConfigurationFault Fault = "configuration"
	NoWorkerFault      Fault = "no-worker"
	ServerFault        Fault = "server"
)

// Rule is outgoing traffic that a firewall or a NetworkPolicy must allow.
type Rule struct {
	Addresses []string `json:"addresses"`
	Port      int      `json:"port"`
	Protocols []string `json:"protocols"`
	// ChartValue is the value of the Helm chart that makes such a rule.
	ChartValue string `json:"chart_value,omitempty"`
}

// Passed is a check that found nothing wrong. It has no name yet.
func Passed(format string, args ...any) Check {
	return Check{OK: true, Detail: fmt.Sprintf(format, args...)}
}

// Unchecked is a check that could not be made, for the reason given.
func Unchecked(format string, args ...any) Check {
	return Check{OK: true, NotChecked: true, Detail: "not checked: " + fmt.Sprintf(format, args...)}
}

// SkippedBecauseOf is a check that was skipped because the check named cause failed.
func SkippedBecauseOf(cause string) Check {
	check := Unchecked("%q failed", cause)
	check.Cause = cause
	return check
}

// Failed returns a failed check with the fault f.
func (f Fault) Failed(seen, remedy string) Check {
	if remedy != "" {
		seen += "\n" + remedy
	}
	return Check{Fault: f, Detail: seen}
}

// Named returns c with that name.
func (c Check) Named(name string) Check {
	c.Name = name
	return c
}

// WorkerInfo is what a worker says of itself and of its configuration.
type WorkerInfo struct {
	Host string `json:"host"`
	// Queues are the providers' own task queues.
	Queues []string `json:"queues,omitempty"`
}
