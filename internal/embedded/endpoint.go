package embedded

import (
	"errors"

	"example.com/muster/internal/embedded/join"
)

func (f *folder) readEndpoint() (*join.Endpoint, error) {
	e, err := join.ReadEndpoint(f.root)
	if err != nil {
		return nil, err
	}
	if e.Folder != f.stamp.ID {
		return nil, errors.New("the folder was emptied, and another server now uses it")
	}
	return e, nil
}

func (f *folder) publishEndpoint(e *join.Endpoint) error {
	if f.gone() {
		return errFolderGone
	}
	return f.writeJSON(endpointName, e)
}

// withdrawEndpoint removes the published endpoint. A failure is harmless, because a
// stale endpoint only fails its TLS handshake.
func (f *folder) withdrawEndpoint() {
	if _, err := f.readEndpoint(); err == nil {
		_ = f.root.Remove(endpointName)
	}
}
