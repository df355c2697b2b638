// Package badinput marks an error as a mistake in what the user asked for, found
// before anything was changed. The starter command exits with status 2 for such an error.
package badinput

import (
	"errors"
	"fmt"
)

// inputError has no Unwrap method, so that the error is reported by its text alone.
type inputError struct{ error }

// Errorf is fmt.Errorf for bad input.
func Errorf(format string, args ...any) error { return Mark(fmt.Errorf(format, args...)) }

// Mark returns an error with the text of err, for which Is reports true.
func Mark(err error) error { return inputError{err} }

// Is reports whether err is, or wraps, an error from Errorf or Mark.
func Is(err error) bool {
	_, marked := errors.AsType[inputError](err)
	return marked
}
