package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"example.com/muster/internal/badinput"
	"example.com/muster/internal/batch"
	"example.com/muster/internal/display"
	"example.com/muster/machine"
)

func stdinIsTerminal() bool { return term.IsTerminal(int(os.Stdin.Fd())) }

// requireTerminal fails if there is nobody to ask, so that a command can do so before any work.
func requireTerminal(verb string, machines int) error {
	if !stdinIsTerminal() {
		return badinput.Errorf("there is no terminal to ask on: add -y to %s %s", verb, display.Count(machines, "machine"))
	}
	return nil
}

// verbUnless returns the verb to ask about, or "" for no question if -y was given.
func verbUnless(yes bool, verb string) string {
	if yes {
		return ""
	}
	return verb
}

// confirmOrder returns a function that asks about the order's plan, or about its machines'
// names if it has no plan. It returns nil if verb is "".
func confirmOrder(ctx context.Context, o batch.Order, verb string) batch.ConfirmFunc {
	if verb == "" {
		return nil
	}
	return func(plan []machine.Planned) error {
		if plan == nil {
			return confirm(ctx, verb, batch.Names(o.Entries))
		}
		if err := display.Text.Write(os.Stderr, nil, func(w io.Writer) { writePlan(w, plan) }); err != nil {
			return err
		}
		return askToProceed(ctx)
	}
}

// confirm asks before verb is done to the named machines.
func confirm(ctx context.Context, verb string, names []string) error {
	if err := requireTerminal(verb, len(names)); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "About to %s %s:\n  %s\n", verb, display.Count(len(names), "machine"), strings.Join(names, "\n  "))
	return askToProceed(ctx)
}

// askToProceed returns nil only if the user answers yes.
func askToProceed(ctx context.Context) error {
	fmt.Fprint(os.Stderr, "Proceed? [y/N] ")
	answers := make(chan string, 1)
	go func() {
		// The end of input is an empty answer.
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case answer := <-answers:
		if answer != "y" && answer != "yes" {
			return badinput.Errorf("not confirmed, so nothing was changed")
		}
		return nil
	}
}
