//go:build !linux

package qemuguest

import "syscall"

// childAttributes lets the package compile elsewhere. The lab itself needs Linux.
func childAttributes() *syscall.SysProcAttr { return nil }
