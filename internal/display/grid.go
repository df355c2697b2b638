package display

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/muster/machine"
)

const (
	// roundColumns makes cells easy to count on a wide screen.
	roundColumns = 100
	// belowGrid is the most rows that the grid gives up to the legend and details.
	belowGrid = 10
	// maxWaitingRows is the most machines that get a row of their own under the grid.
	maxWaitingRows = 10
	// longestName keeps one long name from pushing every row's status off the screen.
	longestName = 30
)

// kind is a class of states. A cell for several machines shows the greatest.
type kind int

const (
	kindLeftAlone kind = iota
	kindDone
	kindHeld
	kindQueued
	kindWorking
	kindFailed
)

// state is what a cell shows. The symbol alone is enough to read it.
type state struct {
	kind   kind
	symbol byte
	label  string
}

func stateOf(r *run) state {
	switch {
	case r.queued():
		return state{kindQueued, '.', "queued"}
	case r.result == nil:
		return state{kindWorking, r.phase().Symbol(), string(r.phase())}
	case heldBack(r.result.Failure):
		return state{kindHeld, '-', "held back"}
	case r.result.Status == machine.Failed:
		return state{kindFailed, 'X', "failed"}
	case leftAlone(r.result):
		return state{kindLeftAlone, '=', string(r.result.Status)}
	}
	return state{kindDone, '#', string(r.result.Status)}
}

// screen is the space in which a frame is drawn.
type screen struct {
	width, height int
	colour        bool
}

func (s screen) paint(k kind, text string) string {
	code := [...]string{kindLeftAlone: "32", kindDone: "32", kindHeld: "33", kindQueued: "2", kindWorking: "36", kindFailed: "1;31"}[k]
	if !s.colour {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}

// grid draws a fleet that has too many machines for a row each. What does not
// fit is left off from the bottom.
func (s screen) grid(f *fleet, now time.Time) []string {
	states := make([]state, len(f.runs))
	counts := map[state]int{}
	for i, r := range f.runs {
		states[i] = stateOf(r)
		counts[states[i]]++
	}
	room := max(s.height-1-min(belowGrid, s.height/2), 1)
	columns := min(s.width, roundColumns)
	if len(states) > room*columns {
		columns = s.width
	}
	perCell := (len(states) + room*columns - 1) / (room * columns)
	headline := f.headline(now)
	if perCell > 1 {
		headline += fmt.Sprintf("; a cell is %d machines", perCell)
	}
	rows := []string{clip(headline, s.width)}
	for row := range slices.Chunk(states, columns*perCell) {
		rows = append(rows, s.cells(row, perCell))
	}
	rows = append(rows, s.legend(counts)...)
	if f.failed > 0 {
		rows = append(rows, s.paint(kindFailed, clip(failureCounts(f), s.width)))
	}
	rows = append(rows, s.longestWaiting(f, now)...)
	return rows[:min(len(rows), s.height)]
}

func (s screen) cells(states []state, perCell int) string {
	var row strings.Builder
	var alike []byte
	var last kind
	for cell := range slices.Chunk(states, perCell) {
		shown := slices.MaxFunc(cell, func(a, b state) int { return cmp.Compare(a.kind, b.kind) })
		if len(alike) > 0 && shown.kind != last {
			row.WriteString(s.paint(last, string(alike)))
			alike = alike[:0]
		}
		alike = append(alike, shown.symbol)
		last = shown.kind
	}
	return row.String() + s.paint(last, string(alike))
}

// legend explains the symbols in use, and counts the machines in each state.
func (s screen) legend(counts map[state]int) []string {
	order := []kind{kindFailed, kindHeld, kindDone, kindLeftAlone, kindQueued, kindWorking}
	var rows []string
	used := s.width
	for _, st := range slices.SortedFunc(maps.Keys(counts), func(a, b state) int {
		return cmp.Or(slices.Index(order, a.kind)-slices.Index(order, b.kind), cmp.Compare(a.symbol, b.symbol), cmp.Compare(a.label, b.label))
	}) {
		entry := clip(fmt.Sprintf("[%c] %d %s", st.symbol, counts[st], OneLine(st.label)), s.width)
		used += 2 + columnsOf(entry)
		if used > s.width {
			rows = append(rows, s.paint(st.kind, entry))
			used = columnsOf(entry)
		} else {
			rows[len(rows)-1] += "  " + s.paint(st.kind, entry)
		}
	}
	return rows
}

// failureCounts returns a line that counts the failures by code, so that the user can stop a
// fleet that is failing for one reason.
func failureCounts(f *fleet) string {
	names := map[machine.Code][]string{}
	for _, r := range f.runs {
		if r.result != nil && r.result.Failure != nil && !heldBack(r.result.Failure) {
			names[r.result.Failure.Code] = append(names[r.result.Failure.Code], r.name)
		}
	}
	var counts []string
	for _, code := range slices.SortedFunc(maps.Keys(names), func(a, b machine.Code) int {
		return cmp.Or(len(names[b])-len(names[a]), cmp.Compare(a, b))
	}) {
		counts = append(counts, fmt.Sprintf("%s (%s)", code, listUpTo(names[code], 1)))
	}
	return OneLine("Failed: " + strings.Join(counts, ", "))
}

func (s screen) longestWaiting(f *fleet, now time.Time) []string {
	waiting := slices.SortedFunc(maps.Keys(f.active), func(a, b *run) int {
		return cmp.Or(a.entered().Compare(b.entered()), cmp.Compare(a.name, b.name))
	})
	waiting = waiting[:min(len(waiting), maxWaitingRows)]
	nameWidth := widestName(waiting)
	var rows []string
	for _, r := range waiting {
		row := fmt.Sprintf("%s  %7s in %-12s %s", pad(r.name, nameWidth), seconds(now.Sub(r.entered())), OneLine(string(r.phase())), OneLine(r.doing))
		rows = append(rows, clip(row, s.width))
	}
	return rows
}

// table draws a row for each machine at work.
func (s screen) table(f *fleet, now time.Time) []string {
	var rows []string
	nameWidth := widestName(f.runs)
	for _, r := range f.runs {
		if _, active := f.active[r]; active {
			row := fmt.Sprintf("%s  %s %-12s %7s  %s", pad(r.name, nameWidth), bar(r.phase()), OneLine(string(r.phase())), seconds(now.Sub(r.started)), OneLine(r.doing))
			rows = append(rows, clip(row, s.width))
		}
	}
	if len(f.runs) > 1 && f.ended < len(f.runs) {
		rows = append(rows, clip(f.summary(now), s.width))
	}
	return rows
}

func widestName(runs []*run) int {
	widest := 0
	for _, r := range runs {
		widest = max(widest, columnsOf(r.name))
	}
	return min(widest, longestName)
}

// bar shows how far through Provision a phase is.
func bar(phase machine.Phase) string {
	phases := machine.ProvisionPhases()
	done := slices.Index(phases, phase) + 1
	if phase == machine.StartAction {
		done = len(phases)
	}
	return "[" + strings.Repeat("#", done) + strings.Repeat(".", len(phases)-done) + "]"
}
