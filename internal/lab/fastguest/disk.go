package fastguest

import (
	"maps"
	"slices"
	"strings"
)

// store is a tree of values under paths that ignore case. It serves as the file
// system and as the registry. A folder exists while something is in it.
type store map[string]entry

type entry struct{ path, value string }

func normalizePath(path string) string { return strings.ToLower(strings.ReplaceAll(path, "/", `\`)) }

func (s store) get(path string) string { return s[normalizePath(path)].value }

func (s store) has(path string) bool {
	_, ok := s[normalizePath(path)]
	return ok
}

func (s store) set(path, value string) {
	s[normalizePath(path)] = entry{strings.ReplaceAll(path, "/", `\`), value}
}

// under lists, in order, the paths of everything below folder.
func (s store) under(folder string) []string {
	var paths []string
	for _, key := range slices.Sorted(maps.Keys(s)) {
		if strings.HasPrefix(key, normalizePath(folder)+`\`) {
			paths = append(paths, s[key].path)
		}
	}
	return paths
}

func (s store) hasFolder(folder string) bool { return len(s.under(folder)) > 0 }

// remove deletes each path, and everything below it.
func (s store) remove(paths ...string) {
	for _, path := range paths {
		for _, below := range append(s.under(path), path) {
			delete(s, normalizePath(below))
		}
	}
}

// rename moves a value or a folder, if there is one.
func (s store) rename(from, to string) {
	for _, path := range append(s.under(from), from) {
		if s.has(path) {
			s.set(to+path[len(from):], s.get(path))
			delete(s, normalizePath(path))
		}
	}
}

// ReadFile returns a file on the guest's disk.
func (g *Guest) ReadFile(path string) (content []byte, ok bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return []byte(g.disk.get(path)), g.disk.has(path)
}

// WriteFile puts a file on the guest's disk, making its folders.
func (g *Guest) WriteFile(path string, content []byte) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.disk.set(path, string(content))
}

// Files lists every file on the guest's disk, in order.
func (g *Guest) Files() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	var paths []string
	for _, key := range slices.Sorted(maps.Keys(g.disk)) {
		paths = append(paths, g.disk[key].path)
	}
	return paths
}

func lastLines(text string, n int) []string {
	lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\r' || r == '\n' })
	return lines[max(0, len(lines)-n):]
}
