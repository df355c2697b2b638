package sim

// Emulated is a Guest that is a real operating system on emulated hardware.
// The methods that it adds to Guest may block.
type Emulated interface {
	Guest
	AgentFileReader
	AgentExecutor

	// AgentInterfaces asks the guest agent for the network interfaces.
	AgentInterfaces() ([]Interface, error)
	// Start is PowerOn with the details that only real hardware needs.
	Start(Machine) error
	// Running is false after PowerOff, and once the guest has turned itself off.
	Running() bool
	// Shutdown asks the guest to turn itself off, and waits until it has.
	Shutdown() error
	// Pause stops the virtual CPUs, and Resume starts them again.
	Pause() error
	Resume() error
	// Resize grows the boot disk, whether the guest is on or off.
	Resize(bytes int64) error
}

// Machine is the hardware of an Emulated guest.
type Machine struct {
	UUID string
	// MACs are in NIC order.
	MACs      []string
	MemoryMiB int
	Sockets   int
	// Cores is per socket.
	Cores int
	// DiskBytes is the minimum size of the boot disk.
	DiskBytes int64
	// Agent adds the serial port that the guest agent needs.
	Agent bool
	// CloudInitFiles are the files of a NoCloud drive by name, or nil without a drive.
	CloudInitFiles map[string]string
}
