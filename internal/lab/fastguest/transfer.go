package fastguest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	downloadFile  = staging + `\download.done`
	downloadError = staging + `\download.failed`
	maxDownload   = 512 << 20
)

// PutFile writes a file as the guest's administrative share would.
func (g *Guest) PutFile(ctx context.Context, path string, content io.Reader) error {
	data, err := io.ReadAll(content)
	if err = errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.boot == nil || !g.disk.hasFolder(path[:max(0, strings.LastIndex(path, `\`))]) {
		return fmt.Errorf("writing %s: the path was not found", path)
	}
	g.disk.set(path, string(data))
	return nil
}

func (g *Guest) upload(r request) (object, *scriptError) {
	var a struct {
		Source   string `json:"source"`
		SHA256   string `json:"sha256"`
		Part     string `json:"part"`
		Streamed bool   `json:"streamed"`
	}
	if err := decodeStrictly(r.Arguments, &a); err != nil || a.Part == "" || strings.ContainsAny(a.Part, `\/:`) {
		return nil, g.protocolViolation("the arguments of upload break the protocol: %s", r.Arguments)
	}
	part := staging + `\` + a.Part
	if a.Streamed && g.disk.hasFolder(staging) {
		g.disk.set(part, string(r.payload))
	}
	defer g.disk.remove(part)
	if !g.needsFile(a.Source) {
		return nil, nil
	}
	if got := digest(g.disk.get(part)); !g.disk.has(part) || got != a.SHA256 {
		return nil, &scriptError{Code: "upload-corrupt", Message: "its SHA-256 is " + got}
	}
	g.stageFile(a.Source, g.disk.get(part))
	return nil, nil
}

type downloadArguments struct {
	Source string `json:"source"`
	URL    string `json:"url"`
}

func (g *Guest) download(a downloadArguments) (object, *scriptError) {
	if !g.needsFile(a.Source) || g.boot.downloading {
		return object{"finished": !g.needsFile(a.Source)}, nil
	}
	ours := g.record("Download") == a.Source
	content := g.disk.get(downloadFile)
	finished := g.disk.has(downloadFile)
	status, message, failed := strings.Cut(g.disk.get(downloadError), " ")
	g.disk.remove(downloadFile, downloadError)
	switch {
	case ours && failed:
		number, _ := strconv.Atoi(status) // runDownload wrote it
		return nil, &scriptError{"download-failed", message, number}
	case ours && finished:
		g.stageFile(a.Source, content)
		return object{"finished": true, "bytes": len(content)}, nil
	}
	g.setRecord("Download", a.Source)
	g.boot.downloading = true
	go g.runDownload(g.boot, a.URL)
	return object{"finished": false}, nil
}

func (g *Guest) runDownload(started *boot, url string) {
	content, status, err := fetch(url)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.boot != started {
		return
	}
	g.boot.downloading = false
	if err != nil {
		g.disk.set(downloadError, fmt.Sprint(status, " ", err))
		return
	}
	g.disk.set(downloadFile, string(content))
}

// fetch reaches loopback only, as the lab has no other network.
func fetch(url string) (content []byte, status int, err error) {
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		if to, err := netip.ParseAddrPort(address); err != nil || !to.Addr().IsLoopback() {
			return nil, syscall.ENETUNREACH
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	client := http.Client{Timeout: 5 * time.Minute, Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
	response, err := client.Get(url)
	if err != nil {
		return nil, 0, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, response.StatusCode, errors.New("the remote server returned an error: " + response.Status)
	}
	content, err = io.ReadAll(io.LimitReader(response.Body, maxDownload))
	return content, 0, err
}
