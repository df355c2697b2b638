package proxmox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	pve "github.com/luthermonson/go-proxmox"

	"example.com/muster/internal/hypervisor"
	"example.com/muster/internal/tlsconfig"
	"example.com/muster/machine"
)

const nodeDownRemedy = "Bring that node back, or remove it from the cluster, then run the command again."

// Proxmox has no error codes, so its wording is all there is to go by.
var (
	saysNoConfig    = regexp.MustCompile(`(?i)configuration file '[^']*' does not exist|unable to find configuration file`)
	saysStaleDigest = regexp.MustCompile(`(?i)checksum mis+match|detected modified configuration`)
	saysIDTaken     = regexp.MustCompile(`(?i)config file already exists|VM \d+ already exists|\.conf\b.*File exists`)
	saysLocked      = regexp.MustCompile(`(?i)VM is locked|can't lock file|got lock (request )?timeout`)
	saysDoneAlready = regexp.MustCompile(`(?i)already running|already a pool member`)
	// saysStateChanged is a refusal for a state that was not there when the VM was read.
	saysStateChanged = regexp.MustCompile(`(?i)VM \d+ not running|VM is paused|is running - destroy failed|unexpected state change`)
	// Without quorum /etc/pve is read-only, and most writes do not say why.
	saysNoQuorum     = regexp.MustCompile(`(?i)no quorum|/etc/pve/.*Permission denied`)
	saysVolumeExists = regexp.MustCompile(`(?i)(vm-\d+-cloudinit).*(already exists|File exists)`)
	saysTemporary    = regexp.MustCompile(`(?i)time(d )?out|not ready|not online|temporar|connection|busy|hostname lookup`)
	saysBadPlacement = regexp.MustCompile(`(?i)(storage|pool) '[^']*' (does not exist|is not available)|no such cluster node|linked clone|uses local storage`)
	namesPrivilege   = regexp.MustCompile(`\((/[^,]*), ([^)]+)\)`)
)

// contended reports whether text describes a lost race with another task or client.
func contended(text string) bool {
	return slices.ContainsFunc([]*regexp.Regexp{saysNoConfig, saysStaleDigest, saysIDTaken, saysLocked, saysDoneAlready, saysStateChanged},
		func(says *regexp.Regexp) bool { return says.MatchString(text) })
}

// transient reports whether a task failed only through contention or a lack of quorum.
func transient(exit string) bool { return contended(exit) || saysNoQuorum.MatchString(exit) }

func noQuorum(seen string) *machine.Outage {
	return machine.Fail(machine.HypervisorUnreachable, "the cluster has no quorum: %s", seen).
		WithRemedy("Run `pvecm status` on a node, bring the missing nodes back, then run the command again.").Retry()
}

// refusal is an error reply from Proxmox. It unwraps to the classified error, and keeps
// the raw status and text for callers that expect a particular reply.
type refusal struct {
	status     int
	text       string
	classified error
}

func (r *refusal) Error() string { return r.classified.Error() }
func (r *refusal) Unwrap() error { return r.classified }

func statusOf(err error) int {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status
	}
	return 0
}

func textOf(err error) string {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.text
	}
	return ""
}

// classify turns the error of a request into a final failure, a wait or a retryable
// outage.
func (c *Client) classify(ctx context.Context, method, path string, p params, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if reply, ok := errors.AsType[*pve.APIError](err); ok {
		text := replyText(reply)
		for _, secret := range []string{p["password"], p["cipassword"]} {
			if secret != "" {
				text = strings.ReplaceAll(text, secret, "***")
			}
		}
		return &refusal{reply.StatusCode, text, c.classifyReply(method, path, reply.StatusCode, text)}
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	switch {
	case tlsconfig.Untrusted(err):
		return machine.Fail(machine.TLSFailed, "the certificate of %s is not trusted: %v", c.endpoint.URL, err).
			WithRemedy("Set `ca_file` in the provider to a copy of the cluster's /etc/pve/pve-root-ca.pem, or `verify_ssl: False` to skip the check.")
	case errors.Is(err, http.ErrSchemeMismatch):
		return machine.Fail(machine.TLSFailed, "%s does not speak HTTPS", c.endpoint.URL).
			WithRemedy("Check `url` and `port` in the provider; Proxmox listens on 8006.")
	}
	return machine.Fail(machine.HypervisorUnreachable, "no usable answer from %s to %s %s: %v", c.endpoint.URL, method, path, err).
		WithRemedy("Check `url` and `port` in the provider, and that the worker can reach them.").Retry()
}

func replyText(reply *pve.APIError) string {
	_, text, _ := strings.Cut(reply.Status, " ")
	// A reverse proxy loses the reason phrase, but newer versions repeat it in the body.
	if message := strings.TrimSpace(reply.Message); strings.HasPrefix(message, text) && message != "" {
		text = message
	} else if message != "" {
		text += ": " + message
	}
	for _, name := range slices.Sorted(maps.Keys(reply.Errors)) {
		text += fmt.Sprintf(" %s: %s", name, strings.TrimSpace(reply.Errors[name]))
	}
	return hypervisor.Truncate(text, 1000)
}

func (c *Client) classifyReply(method, path string, status int, text string) error {
	seen := fmt.Sprintf("Proxmox answered %s %s with %d %s", method, path, status, text)
	switch {
	case status == http.StatusUnauthorized:
		secret := "password"
		if !c.endpoint.Token.IsZero() {
			secret = "token"
		}
		return machine.Fail(machine.HypervisorLoginFailed, "%s refused the %s of %s: %s", c.endpoint.URL, secret, c.endpoint.Login.Username, text).
			WithRemedy("Correct `user` (name@realm) and `%s` in the provider.", secret)
	case status == http.StatusInternalServerError && saysNoQuorum.MatchString(text):
		return noQuorum(seen)
	case status == http.StatusInternalServerError && contended(text):
		return machine.Fail(machine.VMLocked, "%s", seen).
			WithRemedy("Let the other task on the VM finish, then run the command again.").Waiting("another Proxmox task to finish with the VM")
	case saysBadPlacement.MatchString(text):
		return machine.Fail(machine.PlacementInvalid, "%s", seen).
			WithRemedy("Check `host`, `storage`, `pool` and `clone_full` in the profile.")
	case status == http.StatusForbidden:
		if named := namesPrivilege.FindStringSubmatch(text); named != nil {
			return c.denied(strings.ReplaceAll(named[2], "|", " or ") + " on " + named[1])
		}
		if strings.HasSuffix(path, "/clone") {
			return c.denied("VM.Clone on the template, or VM.Allocate on the new VM or its pool")
		}
		return c.denied("a privilege: " + seen)
	case status > http.StatusNotImplemented, status == http.StatusTooManyRequests:
		return machine.Fail(machine.HypervisorUnreachable, "%s", seen).
			WithRemedy(nodeDownRemedy).Retry()
	case status == http.StatusInternalServerError && (method == http.MethodGet || saysTemporary.MatchString(text)):
		return machine.Fail(machine.HypervisorRefused, "%s", seen).
			WithRemedy("Check the health of the cluster and its storage, then run the command again.").Retry()
	case status == http.StatusBadRequest, status == http.StatusInternalServerError:
		return machine.Fail(machine.HypervisorRefused, "%s", seen).
			WithRemedy("Correct the setting that Proxmox names, in the profile or on the template.")
	}
	return machine.Fail(machine.HypervisorRefused, "%s", seen).
		WithRemedy("Check that `url` and `port` in the provider lead to the API of Proxmox VE 7, 8 or 9.")
}

func (c *Client) denied(lacking string) *machine.Failure {
	failure := machine.Fail(machine.PermissionDenied, "%s lacks %s", c.endpoint.Login.Username, lacking)
	if c.endpoint.Token.IsZero() {
		return failure.WithRemedy("Grant that to the provider's `user`; docs/proxmox.md lists the privileges.")
	}
	return failure.WithRemedy("Grant that to the provider's `user`, and to its `token` too if that has privilege separation; docs/proxmox.md lists the privileges.")
}

// changedMeanwhile returns the Wait for a VM that changed while it was being read.
func changedMeanwhile(id int) *machine.Wait {
	return machine.Fail(machine.VMLocked, "VM %d kept changing", id).
		WithRemedy("Find out what else is working on the VM, then run the command again.").Waiting(fmt.Sprintf("VM %d to stop changing", id))
}
