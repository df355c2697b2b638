package vsphere

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"

	"example.com/muster/internal/hypervisor"
	"example.com/muster/machine"
)

// maxReason bounds what is quoted of vCenter's own words.
const maxReason = 1000

// refusal is a fault from vCenter. It unwraps to the classified error, and keeps the fault
// for callers that expect a particular one.
type refusal struct {
	fault      types.BaseMethodFault
	classified error
}

func (r *refusal) Error() string { return r.classified.Error() }
func (r *refusal) Unwrap() error { return r.classified }

// isFault reports whether err comes from a fault of type F.
func isFault[F any](err error) bool {
	r, ok := errors.AsType[*refusal](err)
	if ok {
		_, ok = r.fault.(F)
	}
	return ok
}

// isMissing reports whether err says that this very object does not exist.
func isMissing(err error, object ref) bool {
	if r, ok := errors.AsType[*refusal](err); ok {
		missing, ok := r.fault.(*types.ManagedObjectNotFound)
		return ok && missing.Obj.Value == object.Value
	}
	return false
}

// Classify turns an error from Do into a final failure, a wait or a retryable outage. One
// that is already classified is returned unchanged.
func (c *Client) Classify(err error) error { return c.classify("carry out a request", err) }

// classify is Classify with a description of the request, which completes "vCenter could
// not ...".
func (c *Client) classify(doing string, err error) error {
	if own, ok := errors.AsType[localError](err); ok {
		return own.error
	}
	if err == nil || failureOf(err) != nil || errors.Is(err, context.Canceled) || errors.Is(err, errClosed) {
		return err
	}
	if cause, text := faultIn(err); cause != nil {
		return &refusal{cause, c.classifyFault(doing, cause, text)}
	}
	if refused, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return c.untrusted(refused)
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return machine.Fail(machine.TLSFailed, "%s does not speak HTTPS", c.endpoint.URL).
			WithRemedy("Check `url` and `port` in the provider; vCenter listens on 443.")
	}
	// The address of a file transfer holds a ticket.
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	return machine.Fail(machine.HypervisorUnreachable, "no usable answer from %s when asked to %s: %s", c.endpoint.URL, doing, hypervisor.Truncate(err.Error(), maxReason)).
		WithRemedy("Check `url` and `port` in the provider, that the worker can reach them, and that vCenter's services are up.").Retry()
}

// localError marks an error that is not vCenter's, so that classify returns it unchanged.
type localError struct{ error }

func (e localError) Unwrap() error { return e.error }

// faultIn returns the outermost fault in err, and all that vCenter says of it.
func faultIn(err error) (outermost types.BaseMethodFault, text string) {
	var said []string
	say := func(sentence string) {
		sentence = strings.TrimRight(sentence, ". \r\n")
		if sentence != "" && !slices.Contains(said, sentence) {
			said = append(said, sentence)
		}
	}
	for inner := err; inner != nil; inner = errors.Unwrap(inner) {
		if soap.IsSoapFault(inner) {
			say(soap.ToSoapFault(inner).String)
		}
	}
	fault.In(err, func(cause types.BaseMethodFault, message string, details []types.LocalizableMessage) bool {
		if outermost == nil {
			outermost = cause
		}
		say(message)
		for _, detail := range details {
			say(detail.Message)
		}
		return false
	})
	if outermost == nil {
		return nil, ""
	}
	kind := reflect.Indirect(reflect.ValueOf(outermost)).Type().Name()
	if invalid, ok := outermost.(types.BaseInvalidArgument); ok {
		kind = strings.TrimSpace(kind + " " + invalid.GetInvalidArgument().InvalidProperty)
	}
	return outermost, strings.TrimSpace(fmt.Sprintf("%s (%s)", hypervisor.Truncate(strings.Join(said, "; "), maxReason), kind))
}

func (c *Client) classifyFault(doing string, cause types.BaseMethodFault, text string) error {
	seen := fmt.Sprintf("vCenter could not %s: %s", doing, text)
	switch cause := cause.(type) {
	case types.BaseInvalidLogin:
		return machine.Fail(machine.HypervisorLoginFailed, "%s refused the password of %s: %s", c.endpoint.URL, c.endpoint.Login.Username, text).
			WithRemedy("Correct `user` (name@domain) and `password` in the provider, and check that the account is not locked.")
	case *types.NotAuthenticated:
		return machine.Fail(machine.HypervisorLoginFailed, "%s keeps ending the login of %s", c.endpoint.URL, c.endpoint.Login.Username).
			WithRemedy("Check vCenter's session timeout, and that `url` in the provider does not lead to a proxy that drops cookies.").Retry()
	case types.BaseNoPermission:
		lacking := cause.GetNoPermission()
		if lacking.Object == nil {
			return c.denied(fmt.Sprintf("%s, which it needs to %s", cmp.Or(lacking.PrivilegeId, "a privilege"), doing))
		}
		return c.denied(fmt.Sprintf("%s on %s, which it needs to %s", cmp.Or(lacking.PrivilegeId, "a privilege"), lacking.Object, doing))
	case *types.ConcurrentAccess, types.BaseTaskInProgress, *types.InvalidState, *types.FileLocked, *types.ResourceInUse:
		return machine.Fail(machine.VMLocked, "%s", seen).
			WithRemedy("Let the other task on the VM finish, then run the command again.").Waiting("another vCenter task to finish with the VM")
	case types.BaseHostCommunication, types.BaseTimedout, *types.SystemError, *types.DatabaseError, *types.ManagedObjectNotFound, *types.InvalidHostState:
		return machine.Fail(machine.HypervisorRefused, "%s", seen).
			WithRemedy("Check the health of vCenter and the VM's host, then run the command again.").Retry()
	case types.BaseCustomizationFault:
		return machine.Fail(machine.CustomizationFailed, "%s", seen).
			WithRemedy("Check that the template has VMware Tools and a guest OS that vCenter can customize, and check `customization_spec` and `devices.network` in the profile.")
	case types.BaseInsufficientResourcesFault, types.BaseInvalidDatastore, *types.NoDiskSpace:
		return machine.Fail(machine.PlacementInvalid, "%s", seen).
			WithRemedy("Make room, or change `cluster`, `resourcepool`, `host` or `datastore` in the profile.")
	}
	return machine.Fail(machine.HypervisorRefused, "%s", seen).
		WithRemedy("Correct the setting that vCenter names, in the profile or on the template.")
}

func (c *Client) denied(lacking string) *machine.Failure {
	return machine.Fail(machine.PermissionDenied, "%s lacks %s", c.endpoint.Login.Username, lacking).
		WithRemedy("Grant that to the provider's `user`; docs/vcenter.md lists the privileges.")
}

// failureOf returns the failure in a classified error. For a wait or an outage, that is
// the failure reported at its timeout.
func failureOf(err error) *machine.Failure {
	if wait, ok := errors.AsType[*machine.Wait](err); ok {
		return &wait.Expiry
	}
	if outage, ok := errors.AsType[*machine.Outage](err); ok {
		return &outage.Expiry
	}
	failure, _ := errors.AsType[*machine.Failure](err)
	return failure
}

// withoutSecrets masks secrets in a classified error, since vCenter may quote a request's
// values.
func withoutSecrets(err error, secrets ...string) error {
	if failure := failureOf(err); failure != nil {
		// A failed login's error is shared between callers, so it must not be modified.
		if masked := mask(failure.Message, secrets); masked != failure.Message {
			failure.Message = masked
		}
	}
	return err
}

func mask(text string, secrets []string) string {
	// One secret may be part of another.
	for _, secret := range slices.SortedFunc(slices.Values(secrets), func(a, b string) int { return len(b) - len(a) }) {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return text
}

func badProfile(format string, args ...any) *machine.Failure {
	return machine.Fail(machine.BadInput, format, args...)
}
