package vcsim

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/vmware/govmomi/vim25/types"

	"example.com/muster/internal/lab/sim"
)

// temporaryFile is a file or folder that Tools made, or a file in such a folder or in a
// user's Temp. The simulator keeps these itself; all other files are on the guest's disk.
type temporaryFile struct {
	path    string
	folder  bool
	content []byte
}

var (
	absolutePath = regexp.MustCompile(`^[A-Za-z]:[\\/][^<>:"|?*]*$`)
	userTemp     = regexp.MustCompile(`^c:\\users\\[^\\]+\\appdata\\local\\temp$`)
)

// normalizePath returns the form in which Windows paths are compared.
func normalizePath(path string) string {
	return strings.TrimRight(strings.ToLower(strings.ReplaceAll(path, "/", `\`)), `\`)
}

func parentOf(path string) string {
	folded := normalizePath(path)
	return folded[:max(0, strings.LastIndex(folded, `\`))]
}

func (t *tools) temporaryPaths() []string {
	var paths []string
	for _, file := range t.temporary {
		paths = append(paths, file.path)
	}
	slices.Sort(paths)
	return paths
}

func (t *tools) addTemporary(file *temporaryFile) {
	if t.temporary == nil {
		t.temporary = map[string]*temporaryFile{}
	}
	t.temporary[normalizePath(file.path)] = file
}

func (t *tools) isTemporaryFolder(path string) bool {
	file := t.temporary[normalizePath(path)]
	return file != nil && file.folder || userTemp.MatchString(normalizePath(path))
}

func fileNotFound(path string) *fault {
	return newFault(&types.FileNotFound{FileFault: types.FileFault{File: path}}, "File %s was not found", path)
}

func notAFile(path string) *fault {
	return newFault(&types.NotAFile{FileFault: types.FileFault{File: path}}, "%s is not a file", path)
}

func (m *vm) readFile(path string) ([]byte, *fault) {
	if m.tools.isTemporaryFolder(path) {
		return nil, notAFile(path)
	}
	if file := m.tools.temporary[normalizePath(path)]; file != nil {
		return file.content, nil
	}
	switch disk := m.guest.(type) {
	case sim.AgentFileReader:
		if content, err := disk.AgentReadFile(path); err == nil {
			return content, nil
		}
	case interface{ ReadFile(string) ([]byte, bool) }:
		if content, ok := disk.ReadFile(path); ok {
			return content, nil
		}
	case interface{ ReadFile(string) ([]byte, error) }:
		if content, err := disk.ReadFile(path); err == nil {
			return content, nil
		}
	}
	return nil, fileNotFound(path)
}

func (m *vm) writeFile(path string, content []byte) *fault {
	switch {
	case !absolutePath.MatchString(path):
		return fileNotFound(path)
	case m.tools.isTemporaryFolder(path):
		return notAFile(path)
	case m.tools.temporary[normalizePath(path)] != nil || m.tools.isTemporaryFolder(parentOf(path)):
		m.tools.addTemporary(&temporaryFile{path: path, content: content})
		return nil
	}
	switch disk := m.guest.(type) {
	case interface {
		PutFile(context.Context, string, io.Reader) error
	}:
		if disk.PutFile(context.Background(), path, bytes.NewReader(content)) == nil {
			return nil
		}
	case interface{ WriteFile(string, []byte) error }:
		if disk.WriteFile(path, content) == nil {
			return nil
		}
	}
	return fileNotFound(path)
}

func (v *VCenter) createTemporaryFile(r *types.CreateTemporaryFileInGuest) (any, *fault) {
	return v.createTemporary(r, false)
}

func (v *VCenter) createTemporaryDirectory(r *types.CreateTemporaryDirectoryInGuest) (any, *fault) {
	request := &types.CreateTemporaryFileInGuest{
		Vm: r.Vm, Auth: r.Auth, Prefix: r.Prefix, Suffix: r.Suffix, DirectoryPath: r.DirectoryPath,
	}
	return v.createTemporary(request, true)
}

func (v *VCenter) createTemporary(r *types.CreateTemporaryFileInGuest, folder bool) (any, *fault) {
	l, failure := v.logOn(r.Vm, r.Auth, modifyGuest)
	if failure != nil {
		return nil, failure
	}
	parent := cmp.Or(r.DirectoryPath, `C:\Users\`+l.user+`\AppData\Local\Temp`)
	v.lastID++
	path := fmt.Sprintf(`%s\%svmware%d%s`, strings.TrimRight(parent, `\`), r.Prefix, v.lastID, r.Suffix)
	switch {
	case strings.ContainsAny(r.Prefix+r.Suffix, `\/`):
		return nil, badArgument("prefix")
	case !absolutePath.MatchString(path):
		return nil, fileNotFound(parent)
	}
	l.tools.addTemporary(&temporaryFile{path: path, folder: folder})
	return returned[string]{path}, nil
}

func (v *VCenter) deleteFile(r *types.DeleteFileInGuest) (any, *fault) {
	l, failure := v.logOn(r.Vm, r.Auth, modifyGuest)
	if failure != nil {
		return nil, failure
	}
	if _, failure := l.readFile(r.FilePath); failure != nil {
		return nil, failure
	}
	if l.tools.temporary[normalizePath(r.FilePath)] == nil {
		return nil, newFault(&types.NotSupported{}, "The simulated Tools deletes only temporary files, and %s is not one.", r.FilePath)
	}
	return nil, l.tools.remove(r.FilePath)
}

// remove fails on a file that a running process has open, as Windows does.
func (t *tools) remove(path string) *fault {
	if t.isOpen(path) {
		return newFault(&types.CannotAccessFile{FileFault: types.FileFault{File: path}}, "Unable to access file %s", path)
	}
	delete(t.temporary, normalizePath(path))
	return nil
}

func (v *VCenter) deleteDirectory(r *types.DeleteDirectoryInGuest) (any, *fault) {
	l, failure := v.logOn(r.Vm, r.Auth, modifyGuest)
	if failure != nil {
		return nil, failure
	}
	path := r.DirectoryPath
	switch folder := l.tools.temporary[normalizePath(path)]; {
	case folder == nil:
		return nil, fileNotFound(path)
	case !folder.folder:
		return nil, newFault(&types.NotADirectory{FileFault: types.FileFault{File: path}}, "%s is not a directory", path)
	}
	for _, inside := range l.tools.temporaryPaths() {
		if !strings.HasPrefix(normalizePath(inside), normalizePath(path)+`\`) {
			continue
		}
		if !r.Recursive {
			return nil, newFault(&types.DirectoryNotEmpty{FileFault: types.FileFault{File: path}}, "The directory %s is not empty", path)
		}
		failure = cmp.Or(failure, l.tools.remove(inside))
	}
	if failure != nil {
		return nil, failure
	}
	return nil, l.tools.remove(path)
}

// listFiles lists a temporary folder, or any one file.
func (v *VCenter) listFiles(r *types.ListFilesInGuest) (any, *fault) {
	l, failure := v.logOn(r.Vm, r.Auth, queryGuest)
	if failure != nil {
		return nil, failure
	}
	if !l.tools.isTemporaryFolder(r.FilePath) {
		content, failure := l.readFile(r.FilePath)
		file := guestFileInfo(r.FilePath, "file", content)
		return returned[types.GuestListFileInfo]{types.GuestListFileInfo{Files: []types.GuestFileInfo{file}}}, failure
	}
	pattern, err := regexp.Compile(r.MatchPattern)
	if err != nil {
		return nil, badArgument("matchPattern")
	}
	var files []types.GuestFileInfo
	for _, path := range l.tools.temporaryPaths() {
		file := l.tools.temporary[normalizePath(path)]
		name := path[strings.LastIndexAny(path, `\/`)+1:]
		if parentOf(path) == normalizePath(r.FilePath) && pattern.MatchString(name) {
			kind := "file"
			if file.folder {
				kind = "directory"
			}
			files = append(files, guestFileInfo(name, kind, file.content))
		}
	}
	rest := files[min(max(0, int(r.Index)), len(files)):]
	page := rest[:min(cmp.Or(max(0, int(r.MaxResults)), 50), len(rest))]
	return returned[types.GuestListFileInfo]{types.GuestListFileInfo{Files: page, Remaining: int32(len(rest) - len(page))}}, nil
}

func guestFileInfo(path, kind string, content []byte) types.GuestFileInfo {
	return types.GuestFileInfo{Path: path, Type: kind, Size: int64(len(content)), Attributes: &types.GuestWindowsFileAttributes{}}
}
