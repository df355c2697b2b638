package vcsim

import (
	"crypto/rand"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/vmware/govmomi/vim25/types"
)

const (
	transferPath     = "/guestFile"
	transferLifetime = 10 * time.Minute
	maxUpload        = 1 << 30
)

// transfer is a URL on an ESXi host. It is valid for one request, until the guest
// restarts.
type transfer struct {
	vm      *vm
	upload  bool
	path    string
	size    int64
	content []byte
	issued  time.Time
	reboots int
}

func (v *VCenter) newTransferURL(t *transfer) string {
	token := rand.Text()
	t.issued = time.Now()
	t.reboots = t.vm.report.Reboots
	v.transfers[token] = t
	return v.esxi.url() + transferPath + "?id=" + t.vm.self.Value + "&token=" + token
}

func (v *VCenter) transferToGuest(r *types.InitiateFileTransferToGuest) (any, *fault) {
	l, failure := v.logOn(r.Vm, r.Auth, modifyGuest)
	if failure != nil {
		return nil, failure
	}
	path := r.GuestFilePath
	_, posix := r.FileAttributes.(*types.GuestPosixFileAttributes)
	_, readFailure := l.readFile(path)
	exists := readFailure == nil
	switch {
	case r.FileAttributes == nil || posix:
		return nil, badArgument("fileAttributes")
	case r.FileSize < 0 || r.FileSize > maxUpload:
		return nil, badArgument("fileSize")
	case !absolutePath.MatchString(path):
		return nil, fileNotFound(path)
	case l.tools.isTemporaryFolder(path):
		return nil, notAFile(path)
	case exists && !r.Overwrite:
		return nil, newFault(&types.FileAlreadyExists{FileFault: types.FileFault{File: path}}, "The file %s already exists", path)
	}
	return returned[string]{v.newTransferURL(&transfer{vm: l.vm, upload: true, path: path, size: r.FileSize})}, nil
}

func (v *VCenter) transferFromGuest(r *types.InitiateFileTransferFromGuest) (any, *fault) {
	l, failure := v.logOn(r.Vm, r.Auth, queryGuest)
	if failure != nil {
		return nil, failure
	}
	content, failure := l.readFile(r.GuestFilePath)
	if failure != nil {
		return nil, failure
	}
	return returned[types.FileTransferInformation]{types.FileTransferInformation{
		Attributes: &types.GuestWindowsFileAttributes{}, Size: int64(len(content)), Url: v.newTransferURL(&transfer{vm: l.vm, content: content}),
	}}, nil
}

func (v *VCenter) serveTransfer(w http.ResponseWriter, r *http.Request) {
	defer v.reportPanic()
	t := v.takeTransfer(r)
	switch {
	case t == nil:
		http.NotFound(w, r)
		return
	case t.upload && r.Method != http.MethodPut, !t.upload && r.Method != http.MethodGet:
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	case t.upload && r.ContentLength != t.size:
		v.config.Violations.Addf("an upload announced as %d bytes came with a length of %d", t.size, r.ContentLength)
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	received, err := io.ReadAll(io.LimitReader(r.Body, t.size))
	if err != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	if failure := v.completeTransfer(t, received); failure != nil {
		http.Error(w, failure.message, http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Length", strconv.Itoa(len(t.content)))
	_, _ = w.Write(t.content) // the client may have gone
}

func (v *VCenter) takeTransfer(r *http.Request) *transfer {
	v.mu.Lock()
	defer v.mu.Unlock()
	token := r.URL.Query().Get("token")
	t := v.transfers[token]
	delete(v.transfers, token)
	if t == nil || r.URL.Path != transferPath || time.Since(t.issued) > transferLifetime {
		return nil
	}
	return t
}

func (v *VCenter) completeTransfer(t *transfer, received []byte) *fault {
	v.mu.Lock()
	defer v.mu.Unlock()
	m, failure := v.findVM(t.vm.self)
	if failure != nil {
		return failure
	}
	v.refreshGuest(m)
	if !m.toolsRunning() || m.report.Reboots != t.reboots || m.booted.After(t.issued) {
		return guestUnavailable()
	}
	method := Download
	if t.upload {
		method = Upload
		failure = m.writeFile(t.path, received)
	}
	if failure == nil && v.faults.dropReply(method, t.upload) {
		panic(http.ErrAbortHandler)
	}
	return failure
}
