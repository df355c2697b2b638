package activities

import (
	"context"
	"errors"

	"example.com/muster/machine"
)

// ValidateInput is one or more requests, to be judged together.
type ValidateInput struct {
	Requests []machine.Request `json:"requests"`
	Purpose  machine.Purpose   `json:"purpose"`
}

// ResolvedSpec is a request as the configuration completes it.
type ResolvedSpec struct {
	Spec     machine.Spec `json:"spec"`
	Warnings []string     `json:"warnings,omitempty"`
}

// CheckRequests judges requests together against the worker's configuration, and
// returns the warnings. It asks the hypervisors only about a request that has no
// profile.
func (a *Activities) CheckRequests(ctx context.Context, in ValidateInput) ([]string, error) {
	return poll(ctx, a, machine.Preflight, machine.DefaultPolicy(), func(ctx context.Context, s *step) ([]string, error) {
		var profiled []machine.Request
		for _, request := range in.Requests {
			if !isByName(request, in.Purpose) {
				profiled = append(profiled, request)
			} else if _, err := s.locate(ctx, request); err != nil {
				return nil, unknownName(err)
			}
		}
		return s.judge(ctx, profiled, in.Purpose)
	})
}

func isByName(request machine.Request, purpose machine.Purpose) bool {
	return request.Profile == "" && (purpose == machine.ToFind || purpose == machine.ToDiagnose)
}

// ResolveSpec turns one request into a spec. To find a machine, the name is enough:
// its marker knows the profile.
func (a *Activities) ResolveSpec(ctx context.Context, request machine.Request, purpose machine.Purpose) (ResolvedSpec, error) {
	return poll(ctx, a, machine.Preflight, machine.DefaultPolicy(), func(ctx context.Context, s *step) (ResolvedSpec, error) {
		return s.freeze(ctx, request, purpose)
	})
}

func (s *step) freeze(ctx context.Context, request machine.Request, purpose machine.Purpose) (ResolvedSpec, error) {
	if !isByName(request, purpose) {
		return s.freezeProfiled(request, purpose)
	}
	located, err := s.locate(ctx, request)
	switch {
	case err != nil && purpose == machine.ToDiagnose:
		return ResolvedSpec{}, unknownName(err)
	case err != nil:
		return ResolvedSpec{}, err
	case located.ID != "":
		return s.specOf(ctx, request, located, purpose)
	}
	request.Profile = located.Profile
	return s.freezeProfiled(request, purpose)
}

func (s *step) freezeProfiled(request machine.Request, purpose machine.Purpose) (ResolvedSpec, error) {
	specs, warnings, err := s.Config.ResolveSpecs([]machine.Request{request}, purpose)
	if err != nil {
		return ResolvedSpec{}, err
	}
	return ResolvedSpec{Spec: specs[0], Warnings: warnings}, nil
}

// unknownName makes bad input of a name that no provider has, as it is probably mistyped.
func unknownName(err error) error {
	if failure, ok := errors.AsType[*machine.Failure](err); ok && failure.Code == machine.VMGone {
		failure.Code = machine.BadInput
	}
	return err
}
