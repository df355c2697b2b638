package cloudconfig

import (
	"slices"
	"strings"

	"example.com/muster/internal/saltyaml"
)

const (
	// maxRequirements bounds one map: a profile's list counts once for each machine.
	maxRequirements = 1_000_000
	// maxLoopShown is how many machines of a loop its message names.
	maxLoopShown = 8
)

// requirements is the dependency graph of a map's entries, which it identifies by index.
type requirements struct {
	entries []Entry
	needs   [][]int
	// at is where each entry's list was written.
	at []saltyaml.Position
}

// readRequirements reports names that the map lacks, and the first loop.
func (m *mapReader) readRequirements() requirements {
	q := requirements{entries: m.entries, needs: make([][]int, len(m.entries)), at: make([]saltyaml.Position, len(m.entries))}
	index, names := indexByName(m.entries)
	// listedBy holds, for each entry, the last one to require it, counted from 1.
	listedBy := make([]int, len(m.entries))
	total := 0
	for i, entry := range m.entries {
		s := section{node: m.requiresOf(entry), at: entry.at, report: &m.report}
		q.at[i] = s.position("requires")
		listed := s.words("requires")
		total += len(listed)
		if total > maxRequirements {
			s.fail("requires", "takes the map past the limit of %d requirements in all", maxRequirements)
			return q
		}
		for _, name := range listed {
			switch needed, known := index[strings.ToLower(name)]; {
			case !known:
				s.fail("requires", "names %.300q, which is not a machine of this map%s", name, m.hint(name, names))
			case listedBy[needed] != i+1:
				listedBy[needed] = i + 1
				q.needs[i] = append(q.needs[i], needed)
			}
		}
	}
	if loop := q.findLoop(); loop != nil {
		m.fail(q.at[loop[0]], "requires makes a loop: %s", q.describeLoop(loop))
	}
	return q
}

// indexByName maps each lower-case name to its entry. A renamed machine is also indexed
// by the key that it is listed under.
func indexByName(entries []Entry) (index map[string]int, names []string) {
	index = make(map[string]int, len(entries))
	for i, entry := range entries {
		index[strings.ToLower(entry.Request.Name)] = i
		names = append(names, entry.Request.Name)
	}
	for i, entry := range entries {
		index[strings.ToLower(entry.key)] = i
	}
	return index, names
}

// requiresOf returns the mapping in which the entry's requires is to be found:
// its own, or else its profile's and provider's.
func (m *mapReader) requiresOf(entry Entry) *saltyaml.Node {
	if entry.requires != nil || m.profiles == nil {
		return entry.requires
	}
	if profile := m.profiles.profile(entry); profile != nil {
		return profile.settings
	}
	return nil
}

// findLoop returns the entries of one dependency loop, or nil. It does not recurse,
// since a chain may be as long as the map.
func (q requirements) findLoop() []int {
	onPath := make([]bool, len(q.needs))
	followed := make([]int, len(q.needs))
	for start := range q.needs {
		for path := []int{start}; len(path) > 0; {
			last := path[len(path)-1]
			if followed[last] == len(q.needs[last]) {
				onPath[last] = false
				path = path[:len(path)-1]
				continue
			}
			next := q.needs[last][followed[last]]
			onPath[last] = true
			followed[last]++
			if onPath[next] {
				return path[slices.Index(path, next):]
			}
			path = append(path, next)
		}
	}
	return nil
}

func (q requirements) describeLoop(loop []int) string {
	var names []string
	for _, i := range loop[:min(len(loop), maxLoopShown)] {
		names = append(names, q.entries[i].Request.Name)
	}
	if len(loop) > maxLoopShown {
		names = append(names, "...")
	}
	return strings.Join(append(names, names[0]), " requires ")
}

// selected returns the chosen entries, each with what it must wait for. The order
// between two of them holds even if it runs through a machine that is left out.
// The result reuses q.entries, so that a large map is not held twice.
func (q requirements) selected(chosen []bool) []Entry {
	// reachedBy holds, for each entry, the last one whose search reached it, counted from 1.
	reachedBy := make([]int, len(q.entries))
	for i := range q.entries {
		if !chosen[i] {
			continue
		}
		entry := &q.entries[i]
		for _, needed := range q.needs[i] {
			if !chosen[needed] {
				entry.leftOut = append(entry.leftOut, q.entries[needed].Request.Name)
			}
		}
		for queue := slices.Clone(q.needs[i]); len(queue) > 0; queue = queue[1:] {
			switch needed := queue[0]; {
			case reachedBy[needed] == i+1:
			case chosen[needed]:
				entry.Requires = append(entry.Requires, q.entries[needed].Request.Name)
			default:
				queue = append(queue, q.needs[needed]...)
			}
			reachedBy[queue[0]] = i + 1
		}
	}
	kept := q.entries[:0]
	for i, entry := range q.entries {
		if chosen[i] {
			kept = append(kept, entry)
		}
	}
	clear(q.entries[len(kept):])
	return kept
}

// warnIgnoredRequires warns about requirements that nothing will wait for.
func (m machineConfig) warnIgnoredRequires() {
	if m.Request.Map == "" {
		m.settings.warnNoEffect("without a map", "requires")
	}
	if len(m.leftOut) > 0 {
		m.settings.report.warn(m.at, "%s requires %s, which the names given leave out; it is built without waiting for that",
			m.Request.Name, strings.Join(m.leftOut, ", "))
	}
}
