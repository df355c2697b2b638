package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"example.com/muster/internal/display"
	"example.com/muster/machine"
)

// requireTerminal refuses early where there is nobody to ask.
func requireTerminal(verb string, machines int) error {
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return badInputf("there is no terminal to ask on: add -y to %s %s", verb, count(machines, "machine"))
	}
	return nil
}

// confirm asks, if the order says so. It shows the plan where there is one.
func (o order) confirm(ctx context.Context, plan []machine.Planned) error {
	if o.ask == "" {
		return nil
	}
	if plan == nil {
		return confirm(ctx, o.ask, namesOf(requestsOf(o.entries)))
	}
	if err := display.Text.Write(os.Stderr, nil, func(w io.Writer) { writePlan(w, plan) }); err != nil {
		return err
	}
	return proceed(ctx)
}

// confirm asks before verb is done to the named machines.
func confirm(ctx context.Context, verb string, names []string) error {
	if err := requireTerminal(verb, len(names)); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "About to %s %s:\n  %s\n", verb, count(len(names), "machine"), strings.Join(names, "\n  "))
	return proceed(ctx)
}

func proceed(ctx context.Context) error {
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
			return badInputf("not confirmed, so nothing was changed")
		}
		return nil
	}
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
