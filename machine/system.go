package machine

// System is a kind of guest operating system.
type System string

// SystemSettings is the part of a Guest that belongs to one system. Through it, other
// packages treat all systems alike.
type SystemSettings interface {
	System() System
	// InstallFiles are the files from which Salt is installed. Some may be zero.
	InstallFiles() []InstallFile
	// Access says how a worker reaches the guest.
	Access() Access

	// describe adds the installer to a plan for approval.
	describe(*planLines)
}

// SystemSettings is the table of guest systems. It returns nil for a guest that gets
// no minion, or whose system this release does not have.
func (g Guest) SystemSettings() SystemSettings {
	switch {
	case g.Windows != nil:
		return g.Windows
	case g.Linux != nil:
		return g.Linux
	}
	return nil
}

// Access is how a worker reaches a guest over the network.
type Access struct {
	Transport Transport
	// Protocol names the transport for a person, as "WinRM".
	Protocol string
	Port     int
	// UploadPort is a second port that only speeds up uploads, or 0.
	UploadPort int
	// Gateway is set where the worker connects to a jump host and not to the guest.
	Gateway *SSHGateway
	// ToolsFallback permits VMware Tools where the transport does not answer.
	ToolsFallback bool
}

// Transport is a way into a guest.
type Transport string

// The transports. Each needs a row in the table of transports in package workers.
const (
	WinRMTransport Transport = "winrm"
	ToolsTransport Transport = "vmware-tools"
	SSHTransport   Transport = "ssh"
)
