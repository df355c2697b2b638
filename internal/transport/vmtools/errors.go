package vmtools

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/vim25/types"

	"example.com/muster/machine"
)

const orWinRM = "or enable WinRM in the template and set `use_winrm: True`."

var errNoGuestOperations = errors.New("the server offers no guest operations")

// guestFault is a fault about the guest. It unwraps to the classified error.
type guestFault struct{ classified, raw error }

func (g *guestFault) Error() string { return g.classified.Error() }
func (g *guestFault) Unwrap() error { return g.classified }

// faultOf returns the fault behind an error about the guest, or nil.
func faultOf(err error) types.BaseMethodFault {
	if g, ok := errors.AsType[*guestFault](err); ok {
		return firstFault(g.raw)
	}
	return nil
}

func firstFault(err error) (found types.BaseMethodFault) {
	if err != nil {
		fault.In(err, func(f types.BaseMethodFault, _ string, _ []types.LocalizableMessage) bool {
			found = f
			return true
		})
	}
	return found
}

func unreachable(vm types.ManagedObjectReference, format string, args ...any) *machine.Failure {
	return machine.Fail(machine.GuestUnreachable, "VMware Tools in %s: %s", vm.Value, fmt.Sprintf(format, args...)).
		WithRemedy("Check that the guest is up and that VMware Tools is installed and running in it, " + orWinRM)
}

func interrupted(ctx context.Context, doing string) error {
	return fmt.Errorf("VMware Tools, while %s: %w", doing, context.Cause(ctx))
}

// classifyFault classifies the faults that are about the guest, and returns nil for
// vCenter's own. Most are retryable, as a guest that is starting or stopping returns many
// kinds.
func classifyFault(vm types.ManagedObjectReference, doing string, err error) error {
	if errors.Is(err, errNoGuestOperations) {
		return unreachable(vm, "%v", err).WithRemedy("Check `url` in the provider, " + orWinRM)
	}
	f := firstFault(err)
	if f == nil {
		return nil
	}
	seen := func(what string) *machine.Failure {
		return unreachable(vm, "%s while %s (%s)", what, doing, reflect.Indirect(reflect.ValueOf(f)).Type().Name())
	}
	switch f := f.(type) {
	case *types.GuestOperationsUnavailable, *types.ToolsUnavailable:
		return seen("not running, or the guest restarted,").Retry()
	case types.BaseInvalidState, types.BaseTaskInProgress:
		return seen("the VM was off or busy").Retry()
	case *types.OperationDisabledByGuest:
		return seen("guest operations are switched off").
			WithRemedy("Allow them in the template's tools.conf and its `guest.commands.enabled` setting, " + orWinRM)
	case *types.GuestComponentsOutOfDate, *types.OperationNotSupportedByGuest:
		return seen("this version is too old").WithRemedy("Upgrade VMware Tools in the template, " + orWinRM).Retry()
	case *types.GuestPermissionDenied:
		return seen("access was denied").WithRemedy("Make `win_username` an administrator of the guest.").Retry()
	case types.BaseFileFault:
		return seen(fmt.Sprintf("the file %q could not be used", f.GetFileFault().File)).
			WithRemedy("Check the guest's free disk space, and whether it restarted or a virus scanner holds the file.").Retry()
	case *types.SystemError:
		return seen(fmt.Sprintf("the error %.300q came", f.Reason)).Retry()
	case types.BaseGuestOperationsFault:
		return seen("the guest refused").Retry()
	case *types.ManagedObjectNotFound:
		if f.Obj == vm {
			return machine.Fail(machine.VMGone, "the VM %s no longer exists", vm.Value).WithRemedy("Run `starter up` again to build the machine anew.")
		}
	}
	return nil
}
