package vmtools

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"

	"example.com/muster/internal/transport"
	"example.com/muster/machine"
)

const (
	megabyte = 1 << 20
	// inMemory holds any script with its request, so only an installer is spooled.
	inMemory = megabyte
	// maxSpool keeps an endless reader from filling the worker's disk.
	maxSpool = 4 << 30
)

// payload is content whose size is known, as a transfer needs it beforehand.
type payload struct {
	io.Reader
	size int64
	file *os.File
}

func (p *payload) close() {
	if p.file != nil {
		p.file.Close()
		os.Remove(p.file.Name()) // for systems that keep the name of an open file
	}
}

// measure finds the size of content, by reading it to its end if it must.
func measure(ctx context.Context, content io.Reader) (*payload, error) {
	if content == nil {
		content = &bytes.Buffer{}
	}
	if sized, ok := content.(interface{ Len() int }); ok {
		return &payload{Reader: source{ctx, content}, size: int64(sized.Len())}, nil
	}
	content = source{ctx, content}
	head, err := io.ReadAll(io.LimitReader(content, inMemory))
	if err != nil {
		return nil, err
	}
	if len(head) < inMemory {
		return &payload{Reader: bytes.NewReader(head), size: int64(len(head))}, nil
	}
	p, err := spool(content)
	if err != nil {
		return nil, err
	}
	p.Reader = io.MultiReader(bytes.NewReader(head), p.Reader)
	p.size += inMemory
	return p, nil
}

// spool copies content to a file without a name, under a key that is only in
// memory, so that a killed worker leaves neither a file nor a secret.
func spool(content io.Reader) (*payload, error) {
	key := make([]byte, 32)
	iv := make([]byte, aes.BlockSize)
	rand.Read(key)
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	file, err := os.CreateTemp("", "muster-spool-")
	if err != nil {
		return nil, spoolFailure(err)
	}
	os.Remove(file.Name())
	p := &payload{file: file}
	p.size, err = io.Copy(cipher.StreamWriter{S: cipher.NewCTR(block, iv), W: file}, io.LimitReader(content, maxSpool))
	switch _, callers := errors.AsType[transport.CallerError](err); {
	case err != nil && !callers:
		err = spoolFailure(err)
	case p.size == maxSpool:
		err = machine.Fail(machine.BadInput, "a file for the guest is over the limit of %d MB", maxSpool/megabyte).
			WithRemedy("Check that `win_installer` names the installer.")
	}
	if err != nil {
		p.close()
		return nil, err
	}
	p.Reader = cipher.StreamReader{S: cipher.NewCTR(block, iv), R: io.NewSectionReader(file, 0, p.size)}
	return p, nil
}

func spoolFailure(err error) error {
	return machine.Fail(machine.InstallFailed, "the worker could not spool a file for the guest: %v", err).
		WithRemedy("Set TMPDIR for the worker to a writable folder with room for one installer for each machine being built.").Retry()
}

// source is the caller's reader. It stops with ctx, and marks its errors as not
// the transport's.
type source struct {
	ctx    context.Context
	reader io.Reader
}

func (s source) Read(p []byte) (int, error) {
	if s.ctx.Err() != nil {
		return 0, transport.CallerError{Err: context.Cause(s.ctx)}
	}
	n, err := s.reader.Read(p)
	if err != nil && err != io.EOF {
		err = transport.CallerError{Err: fmt.Errorf("reading what is to be sent: %w", err)}
	}
	return n, err
}
