package qemuguest

import "syscall"

// childAttributes make a child die with the thread that started it. Its own process
// group keeps a Ctrl-C for the lab from reaching the child first.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
