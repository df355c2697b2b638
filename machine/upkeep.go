package machine

// The outcomes of what is done to a machine that already exists.
const (
	Started  Outcome = "started"
	Stopped  Outcome = "stopped"
	Rebooted Outcome = "rebooted"
	// Adopted means that a VM which Muster did not build now has its marker.
	Adopted Outcome = "adopted"
	// Absent means that the name has no VM, so nothing was done.
	Absent Outcome = "absent"
)

// The phases of those runs. They have the deadline of Destroy.
const (
	Power Phase = "power"
	Adopt Phase = "adopt"
)
