package display

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"
)

const redrawInterval = 200 * time.Millisecond

const (
	eraseLine = "\x1b[K"
	eraseDown = "\x1b[J"
	// eraseFrame steps off the first column, as tmux copies the screen to its
	// history when it is erased from the corner.
	eraseFrame = " " + eraseDown + "\r"
	wrapOff    = "\x1b[?7l"
	wrapOn     = "\x1b[?7h"
)

// live redraws a frame: a row for each unfinished machine, or a grid if there are
// too many. Whatever is final, a warning or a row's outcome, is written once above
// the frame and scrolls away with the rest.
//
// The cursor rests at the frame's start. Counting rows back from its end would go
// wrong on a resize, which rewraps them on some terminals and not on others.
type live struct {
	out    io.Writer
	size   func() (width, height int)
	now    func() time.Time
	colour bool

	mu       sync.Mutex
	fleet    *fleet
	warnings warnings
	final    []finalLine
	changed  bool

	// What the last frame had, and was drawn for.
	rows   []string
	screen screen
	second time.Duration
}

// finalLine is a warning, or else the outcome of a run.
type finalLine struct {
	name, text string
	outcome    bool
}

func newLive(out io.Writer, names []string, size func() (int, int), now func() time.Time, colour bool) *live {
	return &live{out: out, size: size, now: now, colour: colour, fleet: newFleet(names, now())}
}

func (l *live) Update(u Update) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r, ended := l.fleet.record(u, l.now())
	for _, warning := range l.warnings.unwritten(r, u, l.fleet.large()) {
		l.final = append(l.final, finalLine{name: r.name, text: OneLine(warning)})
	}
	if ended {
		l.final = append(l.final, finalLine{name: r.name, text: OneLine(r.ending()), outcome: true})
	}
	l.changed = true
}

// tick writes outside the lock, so that a stopped terminal holds up no update.
func (l *live) tick() {
	if frame := l.frame(false); frame != "" {
		_, _ = io.WriteString(l.out, frame)
	}
}

func (l *live) Close() { _, _ = io.WriteString(l.out, l.frame(true)) }

// frame returns what brings the screen up to date, if anything.
func (l *live) frame(last bool) string {
	width, height := l.size()
	// The last column and row stay empty, as filling them scrolls some terminals.
	s := screen{width: max(width-1, 1), height: max(height-1, 1), colour: l.colour}

	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.now()
	second := now.Sub(l.fleet.began) / time.Second
	resized := s != l.screen
	if !l.changed && !resized && !last && second == l.second {
		return ""
	}
	l.changed = false
	l.screen = s
	l.second = second

	fits := len(l.fleet.runs) < s.height || len(l.fleet.runs) <= 1
	draw := s.grid
	if fits {
		draw = s.table
	}
	rows := draw(l.fleet, now)
	above := l.takeFinal(fits || !l.fleet.large())
	if last {
		above = append(above, l.warnings.repeats()...)
	}
	if len(above) == 0 && !resized && !last && slices.Equal(rows, l.rows) {
		return ""
	}
	l.rows = rows

	var frame strings.Builder
	frame.WriteString("\r")
	if len(above) > 0 || resized {
		frame.WriteString(eraseFrame)
	}
	for _, line := range above {
		frame.WriteString(line + "\n")
	}
	// A terminal may disagree about a character's width, or have just been narrowed.
	frame.WriteString(wrapOff)
	for _, row := range rows {
		frame.WriteString(row + eraseLine + "\n")
	}
	frame.WriteString(wrapOn + eraseDown)
	if len(rows) > 0 && !last {
		fmt.Fprintf(&frame, "\x1b[%dA", len(rows))
	}
	return frame.String()
}

func (l *live) takeFinal(withOutcomes bool) []string {
	var lines []string
	for _, line := range l.final {
		switch {
		case !line.outcome:
			lines = append(lines, line.name+": warning: "+line.text)
		case withOutcomes:
			gap := max(widestName(l.fleet.runs)-columnsOf(line.name), 0)
			lines = append(lines, line.name+strings.Repeat(" ", gap+2)+line.text)
		}
	}
	l.final = nil
	return lines
}
